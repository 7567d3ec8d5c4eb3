"""macOS environments from end to end, made of generated Mach-O files and examined from outside."""

import os
import sys

import pytest

from envdoctor.binary.binaries import Binaries
from envdoctor.binary.loaders.dyld import DyldProcess, DyldSetup
from envdoctor.targets.local import LocalView
from tests.environments import brief, write_files
from tests.other_systems import MacEnvironment, bundle, dylib, universal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they are examined as from Linux")

CORE = "@rpath/libcore.dylib"
NEW, OLD = dylib(["old", "new"], name=CORE), dylib(["old"], name=CORE)
USER = bundle("_c", {CORE: ["new"]}, rpaths=["@loader_path/lib"])


@pytest.fixture
def env(tmp_path):
    return MacEnvironment(tmp_path / "env")


def install(env, name, module, files=(), source="from . import _c", **more):
    env.install(name, "1.0", {f"{name}/__init__.py": source, f"{name}/_c.abi3.so": module, **dict(files)}, **more)


def test_run_paths_are_inherited_from_the_module_and_from_python(env, check):
    core = dylib(["new"], {"@rpath/libnear.dylib": ["any"], "@rpath/libfar.dylib": ["any"]})
    install(env, "alpha", USER, {"alpha/lib/libcore.dylib": core, "alpha/lib/libnear.dylib": dylib(["any"])})
    [finding] = check()
    assert (finding["severity"], finding["evidence"][0]) == ("error", "error: Library not loaded: @rpath/libfar.dylib")
    write_files(env.prefix, {"lib/libfar.dylib": dylib(["any"])})
    assert check(notes=True) == []


def test_a_deleted_library_of_delocate(env, check):
    install(
        env,
        "alpha",
        bundle("_c", {"@loader_path/.dylibs/libcore.dylib": ["new"]}),
        {"alpha/.dylibs/libcore.dylib": NEW},
    )
    assert check() == []
    os.remove(env.site / "alpha/.dylibs/libcore.dylib")
    assert ["has been deleted" in finding["message"] for finding in check()] == [True]


def test_a_weak_library_may_be_absent(env, check):
    install(env, "alpha", bundle("_c", {CORE: ["new"]}, weak=[CORE]))
    assert check(notes=True) == []


@pytest.mark.parametrize("reexports", [[], ["@loader_path/libother.dylib"]])
def test_a_symbol_must_come_from_the_library_that_it_names(env, check, reexports):
    core = dylib(["old"], {} if reexports else {"@loader_path/libother.dylib": ["new"]}, name=CORE, reexports=reexports)
    install(env, "alpha", USER, {"alpha/lib/libcore.dylib": core, "alpha/lib/libother.dylib": dylib(["new"])})
    assert [finding["evidence"][0] for finding in check()] == ([] if reexports else ["error: Symbol not found: _new"])


def test_a_function_that_this_python_lacks(env, check):
    install(env, "alpha", bundle("_c", {None: ["PyFrom_Later", "from_the_system"]}))
    assert brief(check()) == [("undefined-symbol", "error", "alpha", "python")]


def test_a_loaded_install_name_is_reused_so_order_matters(env, check):
    install(env, "early", bundle("_c", {CORE: ["old"]}, rpaths=["@loader_path"]), {"early/libcore.dylib": OLD})
    install(env, "late", USER, {"late/lib/libcore.dylib": NEW})
    assert [(finding["rule"], finding["severity"]) for finding in check()] == [("soname-clash", "warning")]


def test_a_fat_file_needs_the_slice_of_this_cpu(env, check):
    intel = bundle("_c", cpu="x86_64")
    install(env, "alpha", universal(x86_64=intel, arm64=bundle("_c")))
    install(env, "beta", universal(x86_64=intel))
    assert [finding["message"] for finding in check()] == ["import beta will fail: _c.abi3.so was built for x86_64."]


@pytest.mark.parametrize("name", ["@loader_path/libcore.dylib", "/usr/lib/libcore.dylib"])
def test_dyld_library_path_comes_first_even_for_a_path(env, check, tmp_path, monkeypatch, name):
    install(env, "alpha", bundle("_c", {name: ["new"]}), {"alpha/libcore.dylib": NEW})
    write_files(tmp_path, {"conda/libcore.dylib": OLD})
    monkeypatch.setenv("DYLD_LIBRARY_PATH", f"{tmp_path}/conda")
    assert brief(check()) == [("hidden-library", "error", "DYLD_LIBRARY_PATH")]


def test_homebrews_libomp_is_unknown_from_outside(env, check):
    install(env, "alpha", bundle("_c", {"@rpath/libomp.dylib": ["any"]}, rpaths=["/opt/homebrew/opt/libomp/lib"]))
    [finding] = check()
    assert (finding["severity"], finding["fix"]["commands"]) == ("warning", ["brew install libomp"])
    assert "/opt/homebrew/opt/libomp/lib could not be examined" in finding["message"]


def test_two_copies_of_libomp_both_load(env, check):
    runtime = dylib(["__kmpc_fork_call"], text=b"__KMP_REGISTERED_LIB_%d\0")
    for name in ("alpha", "beta"):
        install(
            env,
            name,
            bundle("_c", {"@loader_path/libomp.dylib": ["__kmpc_fork_call"]}),
            {f"{name}/libomp.dylib": runtime},
        )
    assert brief(check()) == [("openmp-clash", "warning", "openmp", "alpha", "beta")]


@pytest.mark.parametrize(("running", "kinds"), [((13, 6), ["os"]), ((14,), []), ((), [])])
def test_a_higher_minimum_os_loads_and_is_a_risk(env, running, kinds):
    write_files(env.site, {"_c.so": bundle("_c", minimum=14)})
    process = DyldProcess(Binaries(LocalView(), "arm64"), DyldSetup(str(env.python), "arm64", running, {}, None))
    [loaded] = process.load(f"{env.site}/_c.so").added
    assert [problem.kind for problem in process.late_problems(loaded)] == kinds


@pytest.mark.parametrize(("sdk", "severities"), [(26, ["error"]), (14, [])])
def test_a_repeated_run_path(env, check, sdk, severities):
    core = dylib(["new"], name=CORE, rpaths=["@loader_path"] * 2, minimum=sdk)
    install(env, "alpha", USER, {"alpha/lib/libcore.dylib": core})
    assert [f["severity"] for f in check() if "duplicate LC_RPATH '@loader_path'" in f["message"]] == severities


@pytest.mark.parametrize(("running", "refused"), [((15, 3), False), ((15, 4), True), ((), False)])
def test_a_repeated_run_path_in_a_file_that_names_no_sdk(env, running, refused):
    write_files(env.site, {"_c.so": bundle("_c", rpaths=["/a", "/a"], minimum=0)})
    process = DyldProcess(Binaries(LocalView(), "arm64"), DyldSetup(str(env.python), "arm64", running, {}, None))
    assert bool(process.load(f"{env.site}/_c.so").problems) == refused


def test_a_linked_name_without_a_slash_is_not_sought_in_the_run_paths(env, check):
    module = bundle("_c", {"libcore.dylib": ["new"]}, rpaths=["@loader_path"])
    install(env, "alpha", module, {"alpha/libcore.dylib": dylib(["new"], name="libcore.dylib")})
    assert [finding["rule"] for finding in check()] == ["missing-library"]
    write_files(".", {"libcore.dylib": dylib(["new"])})
    assert check() == []
