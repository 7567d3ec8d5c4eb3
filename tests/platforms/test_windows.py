"""Windows environments from end to end, on a drive of generated PE files."""

import json
import os
import shutil
import sys

import pytest

from envdoctor.api.checking import check_snapshot, load_settings
from envdoctor.model.machine import Machine
from envdoctor.probes.run import collect
from envdoctor.targets.local import LocalView
from tests.environments import brief, write_files
from tests.other_systems import WindowsEnvironment, dll, pyd

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="there, the generated python.exe would be started")

NEW, OLD = dll(["old", "new"]), dll(["old"])
USER = pyd("_c", {"CORE.dll": ["new"]})
MUTEX = {"MSVCP140.dll": ["_Mtx_lock"]}
DELVEWHEEL = """
def _delvewheel_patch():
    import os
    if os.path.isdir(libs := os.path.abspath(os.path.join(os.path.dirname(__file__), os.pardir, 'alpha.libs'))):
        os.add_dll_directory(libs)
_delvewheel_patch()
from . import _c
"""
LOAD_ALL = """
import ctypes, glob, os, sys
if sys.platform == "win32":
    def _load():
        folder = os.path.join(os.path.dirname(__file__), "lib")
        os.add_dll_directory(folder)
        for path in glob.glob(os.path.join(folder, "*.dll")):
            if ctypes.WinDLL("kernel32.dll").LoadLibraryExW(path, None, 0x1100) is None:
                raise ctypes.WinError()
    _load()
"""


def msvcp(*version):
    return dll(["_Mtx_init_in_situ", "_Mtx_lock"], version=version)


@pytest.fixture
def env(tmp_path):
    return WindowsEnvironment(tmp_path / "c")


def install(env, name, module, files=(), source="from . import _c", **more):
    env.install(name, "1.0", {f"{name}/__init__.py": source, f"{name}/_c.pyd": module, **dict(files)}, **more)


def with_path(env, path):
    """The errors and warnings where PATH is known, as it is on Windows itself."""
    machine = Machine(LocalView(), str(env.python), {"PATH": path}, os.getcwd(), foreign=True)
    report = check_snapshot(collect(machine, lambda _: None), load_settings())
    return [finding for finding in report.findings if finding.severity != "note"]


def test_a_dll_beside_the_module_loads_in_any_case_of_letters(env, check):
    install(
        env,
        "alpha",
        pyd("_c", {"CORE.dll": ["new"], "api-ms-win-crt-heap-l1-1-0.dll": ["free"]}),
        {"alpha/core.DLL": NEW},
    )
    assert check(notes=True) == []


def test_the_missing_dll_and_the_file_that_needs_it_are_named(env, check):
    install(env, "alpha", USER, {"alpha/core.dll": dll(["new"], {"deep.dll": ["x"]})})
    [finding] = check()
    assert brief([finding]) == [("missing-library", "error", "alpha")]
    assert finding["message"] == "import alpha will fail: deep.dll is missing."
    assert finding["evidence"][:2] == [
        "error: DLL load failed while importing _c: The specified module could not be found",
        "wanted: by alpha/core.dll (alpha 1.0)",
    ]


def test_explain_names_the_dll_that_the_error_does_not(env, doctor):
    install(env, "alpha", USER)
    log = (
        "Traceback (most recent call last):\n"
        '  File "C:\\env\\Lib\\site-packages\\alpha\\__init__.py", line 1, in <module>\n'
        "    from . import _c\n"
        "ImportError: DLL load failed while importing _c: Das angegebene Modul wurde nicht gefunden.\n"
    )
    assert (
        "CORE.dll"
        in doctor("explain", "-", "--env", env, "--format", "json", stdin=log).json()["findings"][0]["message"]
    )


def test_delvewheels_folder_is_searched_and_its_loss_is_found(env, check):
    install(env, "alpha", USER, {"alpha.libs/core.dll": NEW}, DELVEWHEEL)
    assert check() == []
    shutil.rmtree(env.site / "alpha.libs")
    [finding] = check()
    assert "has been deleted" in finding["message"]


def test_a_package_that_loads_all_its_dlls_fails_with_any_of_them(env, check):
    env.install(
        "frame",
        "1.0",
        {"frame/__init__.py": LOAD_ALL, "frame/lib/a.dll": NEW, "frame/lib/b.dll": dll([], {"gone.dll": ["x"]})},
    )
    [finding] = check()
    assert (finding["severity"], finding["message"]) == ("error", "import frame will fail: gone.dll is missing.")


@pytest.mark.parametrize(("wanted", "error"), [("new", "procedure could not be found"), (2, "cannot run %1")])
def test_a_missing_export_by_name_or_ordinal(env, check, wanted, error):
    env.install("core", "0.9", {"core/__init__.py": LOAD_ALL, "core/lib/core.dll": OLD})
    install(env, "alpha", pyd("_c", {"core.dll": [wanted]}), source="import core\nfrom . import _c", requires=["core"])
    [finding] = check()
    assert brief([finding]) == [("undefined-symbol", "error", "alpha", "core")]
    assert error in finding["evidence"][0]


@pytest.mark.parametrize(
    ("target", "rules"),
    [({"alpha/real.dll": NEW}, []), ({"alpha/real.dll": OLD}, ["undefined-symbol"]), ({}, ["missing-library"])],
)
def test_a_forwarder_is_followed(env, check, target, rules):
    install(env, "alpha", USER, {"alpha/core.dll": dll({"new": "real.new"}), **target})
    assert [finding["rule"] for finding in check()] == rules


def test_a_missing_delay_load_fails_only_at_the_call(env):
    install(env, "alpha", pyd("_c", delayed={"late.dll": ["x"]}))
    assert with_path(env, "") == []
    write_files(".", {"fast.pyd": pyd("fast", delayed={"late.dll": ["x"]}), "train.py": "import fast"})
    [finding] = with_path(env, "")
    assert (finding.severity, finding.message) == ("warning", "a call into fast may fail: late.dll is missing.")
    write_files(env.drive, {"tools/late.dll": dll(["x"])})
    assert with_path(env, "C:\\tools") == []


@pytest.mark.parametrize(
    ("module", "detail"),
    [(pyd("_c", cpu="x86"), "x86"), (pyd("_c", python="python310.dll"), "Python 3.10")],
    ids=["cpu", "python"],
)
def test_a_module_for_another_cpu_or_python(env, check, module, detail):
    install(env, "alpha", module)
    assert [finding["message"] for finding in check()] == [f"import alpha will fail: _c.pyd was built for {detail}."]


def test_the_stable_abi_goes_through_python3_dll(env, check):
    install(env, "alpha", pyd("_c", python="python3.dll"))
    assert check() == []
    install(env, "beta", pyd("_c", {"python3.dll": ["PyFrom_Later"]}, python="python3.dll"))
    assert brief(check()) == [("undefined-symbol", "error", "beta", "python")]


@pytest.mark.parametrize(("version", "fails"), [("3.7", False), ("3.11", True)])
def test_path_is_searched_only_before_python_3_8(tmp_path, version, fails):
    env = WindowsEnvironment(tmp_path / "c", version)
    write_files(env.drive, {"mingw/core.dll": NEW})
    module = pyd("fast", {"core.dll": ["new"]}, f"python{version.replace('.', '')}.dll")
    write_files(".", {"fast.pyd": module, "train.py": "import fast"})
    assert ["do not search PATH" in finding.message for finding in with_path(env, "C:\\mingw")] == [True] * fails
    assert len(with_path(env, "C:\\other")) == 1


def test_an_earlier_entry_of_path_hides_the_right_dll_before_3_8(tmp_path):
    env = WindowsEnvironment(tmp_path / "c", "3.7")
    write_files(env.drive, {"old/core.dll": OLD, "new/core.dll": NEW})
    install(env, "alpha", pyd("_c", {"core.dll": ["new"]}, "python37.dll"))
    [finding] = with_path(env, "C:\\old;C:\\new")
    assert (finding.rule, finding.subjects, finding.fix.commands) == (
        "hidden-library",
        ("PATH",),
        ('$env:PATH = "C:\\new"',),
    )


@pytest.mark.parametrize(
    "adding",
    [
        "os.add_dll_directory(r'C:\\SDK\\bin')",
        "for folder in os.environ['PATH'].split(os.pathsep):\n    os.add_dll_directory(folder)",
        "def add(top):\n    os.add_dll_directory(str(pathlib.Path(top) / 'bin'))\nadd('c:/sdk')",
        "os.add_dll_directory(settings.folder())",
    ],
    ids=["literal", "PATH", "function", "unknown"],
)
def test_a_folder_that_the_script_adds_serves_the_packages_too(env, adding):
    write_files(env.drive, {"sdk/bin/core.dll": NEW})
    install(env, "alpha", USER)
    write_files(
        ".", {"train.py": f"import os, pathlib, settings\n{adding}\nimport alpha", "settings.py": "def folder(): ..."}
    )
    assert with_path(env, "C:\\sdk\\bin") == []


def test_ctypes_does_not_find_a_bare_name_in_the_working_folder(env):
    write_files(".", {"core.dll": NEW, "train.py": "import ctypes\nctypes.CDLL('core.dll')"})
    assert [(finding.rule, finding.severity) for finding in with_path(env, "")] == [("missing-library", "error")]
    write_files(".", {"train.py": "import ctypes\nctypes.CDLL('./core.dll')"})
    assert with_path(env, "") == []


@pytest.mark.parametrize("patched", [True, False])
def test_condas_python_searches_library_bin(tmp_path, doctor, patched):
    env = WindowsEnvironment(tmp_path / "c", python_text="Library\\bin".encode("utf-16-le") * patched)
    write_files(env.home, {"Library/bin/core.dll": NEW})
    install(env, "alpha", USER)
    assert doctor("check", env).status == (0 if patched else 1)


def test_no_visual_cpp_runtime_is_one_finding_and_another_wheels_copy_does_not_help(env, check):
    install(env, "alpha", pyd("_c", MUTEX))
    install(env, "beta", pyd("_c", {"vcomp140.dll": ["x"]}))
    install(env, "gamma", pyd("_c", MUTEX), {"gamma/msvcp140.dll": msvcp(14, 44, 0)})
    [finding] = check()
    assert (brief([finding]), finding["affects"]) == ([("missing-library", "error", "vc-runtime", "alpha")], ["beta"])
    assert finding["fix"]["commands"] == ["winget install --exact --id Microsoft.VCRedist.2015+.x64"]


@pytest.mark.parametrize(
    ("library", "imports", "linker", "runtime", "severities"),
    [
        ("c10.dll", ["_Mtx_lock"], 42, 29, ["error"]),
        ("other.dll", ["_Mtx_lock"], 42, 29, ["warning"]),
        ("c10.dll", ["_Mtx_lock"], 42, 38, []),
        ("c10.dll", ["_Mtx_lock"], 39, 29, []),
        ("c10.dll", ["_Mtx_lock", "_Mtx_init_in_situ"], 42, 29, []),
    ],
)
def test_an_old_runtime_under_a_constexpr_mutex(env, check, library, imports, linker, runtime, severities):
    write_files(env.system32, {"msvcp140.dll": msvcp(14, runtime, 0)})
    built = dll(["x"], {"MSVCP140.dll": imports}, linker=(14, linker))
    install(env, "alpha", pyd("_c", {library: ["x"]}), {f"alpha/{library}": built})
    assert brief(check()) == [("symbol-version", severity, "vc-runtime", "alpha") for severity in severities]


def test_a_dll_that_is_loaded_under_that_name_wins(env, check):
    install(env, "early", pyd("_c", {"core.dll": ["old"]}), {"early/core.dll": OLD})
    install(env, "late", USER, {"late/core.dll": NEW})
    [finding] = check()
    assert (finding["rule"], finding["severity"]) == ("soname-clash", "warning")
    assert finding["fix"]["summary"] == "Import late before early."


@pytest.mark.parametrize(
    ("source", "rules"), [(LOAD_ALL, ["openmp-clash"]), ("from . import _c", [])], ids=["by path", "by name"]
)
def test_two_openmp_runtimes_collide_only_if_both_load(env, check, source, rules):
    for name in ("alpha", "beta"):
        runtime = dll(["__kmpc_fork_call"], text=b"__KMP_REGISTERED_LIB_%d\0")
        place = f"{name}/lib" if source == LOAD_ALL else name
        install(
            env, name, pyd("_c", {"libiomp5md.dll": ["__kmpc_fork_call"]}), {f"{place}/libiomp5md.dll": runtime}, source
        )
    assert [finding["rule"] for finding in check()] == rules


def test_without_its_drive_the_system_is_unknown(env, doctor, check):
    shutil.rmtree(env.drive / "Windows")
    install(env, "alpha", pyd("_c", MUTEX))
    report = doctor("check", env, "--format", "json").json()
    assert report["findings"] == []
    assert any("Visual C++ runtime was not checked" in item["reason"] for item in report["skipped"])
    install(env, "beta", USER)
    [finding] = check()
    assert finding["severity"] == "warning"
    assert finding["message"].endswith("CORE.dll is not in the environment, and System32 could not be examined.")


def test_no_fact_of_this_machine_leaks_in(env, doctor, monkeypatch):
    monkeypatch.setenv("CC", "gcc")
    snapshot = doctor("snapshot", env, "--no-redact").json()
    assert (snapshot["origin"], snapshot["system"]["os"], snapshot["system"]["variables"]) == ("live", "windows", {})
    assert (snapshot["cuda"]["parts"], snapshot["gpu"]["devices"], snapshot["interpreter"]["tools"]) == ([], None, [])


FORWARDS_TO_LLVM = dll({"omp_get_max_threads": "libomp.omp_get_max_threads"})


@pytest.fixture
def conda(env):
    """A conda environment whose NumPy is linked to MKL."""
    env.prefix, env.python, env.site = env.home, env.home / "python.exe", env.home / "Lib/site-packages"
    libraries = {"mkl_rt.2.dll": dll(["sdot"]), "libiomp5md.dll": FORWARDS_TO_LLVM}
    write_files(env.home, {"conda-meta/history": "", "Lib/os.py": ""})
    write_files(env.home / "Library/bin", {**libraries, "libomp.dll": dll(["omp_get_max_threads"])})
    install(env, "numpy", pyd("_c", {"mkl_rt.2.dll": ["sdot"]}), {"numpy/linalg.py": "def svd(a): ..."})
    return env


def test_a_dll_that_is_gone_from_library_bin_is_a_missing_file(conda):
    record = {"name": "libblas", "version": "3.9", "build": "0", "files": ["Library/bin/blas.dll"]}
    write_files(conda.home, {"conda-meta/libblas-3.9-0.json": json.dumps(record), "train.py": ""})
    assert "files-missing" in [finding.rule for finding in with_path(conda, "C:\\Windows")]


@pytest.mark.parametrize(("order", "severities"), [("numpy, alpha", ["error"]), ("alpha, numpy", ["warning"])])
def test_mkl_loads_its_runtime_before_a_wheel_that_needs_its_own(conda, order, severities):
    own = {"alpha/libiomp5md.dll": dll(["_vcomp_barrier"])}
    install(conda, "alpha", pyd("_c", {"libiomp5md.dll": ["_vcomp_barrier"]}), own)
    write_files(".", {"train.py": f"import {order}"})
    findings = with_path(conda, "C:\\Python\\Library\\bin")
    assert [finding.severity for finding in findings if finding.rule == "soname-clash"] == severities


@pytest.mark.parametrize(
    ("path", "runtime", "program", "severities"),
    [
        ("C:\\Windows", FORWARDS_TO_LLVM, "import numpy.linalg\nnumpy.linalg.svd(1)", ["error"]),
        ("C:\\Windows", FORWARDS_TO_LLVM, "import numpy", ["warning"]),
        ("C:\\Python\\Library\\bin", FORWARDS_TO_LLVM, "import numpy.linalg\nnumpy.linalg.svd(1)", []),
        ("C:\\Windows", dll(["omp_get_max_threads"]), "import numpy.linalg\nnumpy.linalg.svd(1)", []),
    ],
    ids=["linear algebra", "none", "activated", "Intel's own runtime"],
)
def test_mkl_without_activation(conda, path, runtime, program, severities):
    write_files(conda.home, {"Library/bin/libiomp5md.dll": runtime})
    write_files(".", {"train.py": program})
    findings = with_path(conda, path)
    assert [(finding.severity, finding.subjects[0]) for finding in findings] == [(one, "conda") for one in severities]


def test_a_wheel_that_loads_all_its_dlls_gets_one_finding_for_mkls_runtime(conda):
    needs = dll(["new"], {"libiomp5md.dll": ["_vcomp_barrier"]})
    files = {"alpha/lib/core.dll": needs, "alpha/lib/libiomp5md.dll": dll(["_vcomp_barrier"])}
    install(conda, "alpha", USER, files, LOAD_ALL + "from . import _c")
    write_files(".", {"train.py": "import numpy, alpha"})
    assert [finding.rule for finding in with_path(conda, "C:\\Python\\Library\\bin")] == ["soname-clash"]
