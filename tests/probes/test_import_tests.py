"""`check --imports` on real environments. What these packages do on import, no reading of files can tell."""

import glob
import math
import os
import select
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from envdoctor.api.examine import _read_output
from envdoctor.engine.evaluate import evaluate
from envdoctor.engine.import_tests import apply_import_tests
from envdoctor.engine.rules.catalog import load_catalog
from envdoctor.model.findings import Finding
from envdoctor.model.gpu import Build, Device, GpuFacts
from envdoctor.model.import_tests import FailedImport, ImportTestFacts, ImportTestOptions
from envdoctor.model.imports import Root
from envdoctor.model.installed import Installed
from envdoctor.model.machine import Machine
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.interpreter import probe_interpreter
from envdoctor.probes.packages import probe_packages
from envdoctor.probes.runs import probe_runs, runner
from envdoctor.probes.runs.jobs import Job, import_step
from envdoctor.skips import collecting
from envdoctor.targets.local import LocalView
from tests.environments import write_files


def hidden(code):
    return f"def start():\n    exec({code!r})\nstart()\n"


@pytest.fixture
def prove(doctor, env):
    def run(*flags, at_least=("error", "warning")):
        report = doctor("check", env, "--imports", "--format", "json", *flags).json()
        run.skipped = [item["reason"] for item in report["skipped"] if item["check"] == "proof"]
        return [finding for finding in report["findings"] if finding["severity"] in at_least]

    return run


def brief(findings):
    return [(finding["rule"], finding["severity"], finding["subjects"][0]) for finding in findings]


def test_a_healthy_environment_is_quiet_and_is_left_as_it_was(env, prove, tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    env.install("alpha", "1.0", {"alpha/__init__.py": "print('hello'); import os; os.close(1)"})
    before = set(env.prefix.rglob("*"))
    assert prove() == []
    assert set(env.prefix.rglob("*")) == before
    assert not list(scratch.iterdir())


def test_nothing_runs_without_the_flag(env, doctor, tmp_path):
    env.install("alpha", "1.0", {"alpha.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    doctor("check", env)
    assert not (tmp_path / "ran").exists()


def test_one_exception_that_stops_several_packages_is_one_finding(env, prove):
    env.install("base", "1.0", {"base.py": hidden("raise RuntimeError('tables do not match')")})
    for name in ("left", "right"):
        env.install(name, "1.0", {f"{name}.py": "import base"}, requires=["base"])
    [finding] = prove()
    assert brief([finding]) == [("import-failed", "error", "base")]
    assert set(finding["affects"]) == {"left", "right"}
    assert "RuntimeError: tables do not match" in finding["evidence"][0]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import ctypes; ctypes.string_at(1)", "SIGSEGV"),
        ("import os; os.abort()", "SIGABRT"),
        ("import os; os._exit(0)", "ends the process"),
        ("raise SystemExit('bad build')", "bad build"),
        ("import atexit, os; atexit.register(os.abort)", "SIGABRT"),
    ],
)
def test_a_death_is_a_finding(env, prove, code, words):
    env.install("alpha", "1.0", {"alpha.py": hidden(code)})
    [finding] = prove()
    assert brief([finding]) == [("import-failed", "error", "alpha")]
    assert words in finding["message"] + finding["evidence"][0]


def test_a_hang_is_placed_and_leaves_no_process(env, prove, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "STALL_SECONDS", 1.5)
    code = f"""
        import os, time
        if not os.fork():
            open({str(tmp_path / "pid")!r}, "a").write("%d " % os.getpid())
        time.sleep(600)
    """
    env.install("sleepy", "1.0", {"sleepy.py": code})
    env.install("user", "1.0", {"user.py": "import sleepy"}, requires=["sleepy"])
    [finding] = prove()
    assert brief([finding]) == [("import-hangs", "error", "sleepy")]
    assert "in: sleepy.py" in finding["evidence"]
    for pid in (tmp_path / "pid").read_text().split():
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
        assert state.strip()[:1] in ("", "Z")


def test_a_flood_of_output_is_stopped_and_is_not_called_fine(env, prove, monkeypatch):
    monkeypatch.setattr(runner, "MAX_LOG", 100_000)
    env.install("noisy", "1.0", {"noisy.py": hidden("while True: print('x' * 1000)")})
    assert prove() == []
    assert prove.skipped == ["noisy ran too long or printed too much"]


def test_a_failure_joins_the_broken_pin_and_takes_its_fix(env, prove):
    env.install("core", "2.0", {"core.py": "LEVEL = 2"})
    env.install("front", "1.0", {"front.py": hidden("import core; assert core.LEVEL == 1")}, requires=["core<2"])
    [finding] = prove()
    assert (finding["severity"], set(finding["subjects"])) == ("error", {"front", "core"})
    assert finding["fix"]["commands"][-1].endswith("'core<2'")


def test_a_failure_that_the_files_predicted_is_only_confirmed(env, prove):
    env.install("core", "2.0", {"core.py": "new = 1"})
    env.install("front", "1.0", {"front.py": "from core import old"}, requires=["core"])
    [finding] = prove()
    assert finding["rule"] == "missing-name"
    assert any(line.startswith("tried: import front") for line in finding["evidence"])


def test_the_cause_is_named_as_in_a_log(env, prove):
    env.install("core", "2.0", {"core.py": "new = 1"})
    env.install("front", "1.0", {"front.py": "def start():\n    from core import old\nstart()"}, requires=["core"])
    [finding] = prove()
    assert (finding["rule"], finding["subjects"]) == ("missing-name", ["front", "core"])


def test_a_dependency_that_fails_only_alone_is_a_note(env, prove):
    env.install("plugin", "1.0", {"plugin.py": hidden("import sys; sys.host_is_ready")})
    env.install("host", "1.0", {"host.py": "import sys; sys.host_is_ready = 1"}, requires=["plugin"])
    assert prove() == []
    [note] = prove(at_least=("note",))
    assert "works after importing host" in note["message"]


def test_a_helper_that_an_extra_brings_in_is_a_note(env, prove):
    env.install("driver-binary", "1.0", {"driver_binary.py": hidden("import sys; sys.modules['driver']")})
    env.install("driver", "1.0", {"driver.py": ""}, requires=["driver-binary; extra == 'binary'"])
    assert prove() == []


@pytest.mark.parametrize(("name", "severity"), [("host-io", "note"), ("other", "error")])
def test_a_part_of_a_working_package_that_fails_alone_is_a_note(env, prove, name, severity):
    env.install(name, "1.0", {"part.py": hidden("raise ValueError('no host')")})
    env.install("host", "1.0", {"host.py": ""}, requires=[name])
    assert brief(prove(at_least=("error", "warning", "note"))) == [("import-failed", severity, name)]


def test_a_finding_without_subjects_does_not_stop_the_joining():
    log = _read_output("Traceback (most recent call last):\nValueError: odd", 1)
    failed = FailedImport("alpha", "alpha", "main", "raised", "import alpha", log)
    snapshot = Snapshot(import_tests=ImportTestFacts(failed=(failed,)))
    findings = apply_import_tests(snapshot, [Finding("harmless-copies", "note", (), "Copies.")])
    assert [finding.rule for finding in findings] == ["harmless-copies", "import-failed"]


def test_the_whole_run_has_a_limit_and_does_not_pass_when_it_is_reached(env, doctor):
    env.install("slow", "1.0", {"slow.py": hidden("import time; time.sleep(50)")})
    result = doctor("check", env, "--imports", "--timeout", "0.3", "--format", "json")
    assert result.status == 2
    assert any(
        "time ran out before" in item["reason"] and "slow" in item["reason"] for item in result.json()["skipped"]
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_children_end_when_the_doctor_is_terminated(env, tmp_path, number):
    os.mkfifo(fifo := tmp_path / "alive")
    env.install("slow", "1.0", {"slow.py": hidden(f"import time; held = open({str(fifo)!r}, 'w'); time.sleep(999)")})
    doctor = subprocess.Popen([sys.executable, "-m", "envdoctor", "check", str(env), "--imports"])
    with open(fifo) as alive:
        doctor.send_signal(number)
        assert doctor.wait() == 128 + number
        assert select.select([alive], [], [], 10)[0]  # the end of the file: its writer is gone


def test_what_is_optional_or_only_a_command_or_a_test_raises_no_alarm(env, prove):
    boom = hidden("raise RuntimeError")
    files = {"alpha.py": "", "tests/__init__.py": boom, "alpha_plots.py": hidden("import matplotlib")}
    files |= {"runner.py": boom, "alpha-1.0.dist-info/entry_points.txt": "[console_scripts]\ngo = runner:main\n"}
    env.install("alpha", "1.0", files, requires=["backend"])
    env.install("backend", "1.0", {"backend.py": hidden("import matplotlib")})
    assert prove() == []


def test_a_module_that_a_wanted_package_lacks_is_an_error(env, prove):
    env.install("alpha", "1.0", {"alpha.py": hidden("import matplotlib")})
    assert brief(prove()) == [("missing-module", "error", "matplotlib")]


def test_a_script_is_never_run_but_its_imports_are_tried_in_order(env, prove, tmp_path):
    env.install("first", "1.0", {"first.py": "import sys; sys.taken = True"})
    env.install("second", "1.0", {"second.py": hidden("import sys; assert not hasattr(sys, 'taken')")})
    write_files(".", {"train.py": f"import first\nimport second\nopen({str(tmp_path / 'ran')!r}, 'w')"})
    [finding] = prove()
    assert brief([finding]) == [("import-failed", "error", "second")]
    assert "train.py" in finding["message"]
    assert not (tmp_path / "ran").exists()


def test_an_import_after_other_code_is_no_error(env, prove):
    env.install("picky", "1.0", {"picky.py": hidden("import os; assert os.environ.get('PICKY')")})
    write_files(".", {"train.py": "import os\nos.environ['PICKY'] = '1'\nimport picky"})
    assert brief(prove("--for", "train.py")) == [("import-failed", "warning", "picky")]


def test_a_dead_interpreter_is_a_skipped_proof(env, prove):
    env.install("alpha", "1.0", {"alpha.py": ""})
    env.python.unlink()
    env.python.symlink_to("/nowhere/python")
    prove()
    assert "cannot be run" in prove.skipped[0]


def test_a_success_overrules_a_suspicion_about_that_module_alone():
    def suspicion(*modules):
        return Finding("missing-name", "error", ("alpha",), " ".join(modules), modules=modules)

    findings = [suspicion("alpha"), suspicion("alpha.sub"), suspicion("alpha", "beta"), suspicion()]
    assert apply_import_tests(Snapshot(import_tests=ImportTestFacts(worked=("alpha",))), findings) == findings[1:]


def facts_of(env, *modules, gpu=None, builds=()):
    machine = Machine(LocalView(), str(env.python), dict(os.environ), os.getcwd(), live=True)
    interpreter = probe_interpreter(machine, []).interpreter
    packages = probe_packages(machine, interpreter, []).packages
    snapshot = Snapshot(interpreter=interpreter, packages=packages, gpu=gpu or GpuFacts(), builds=tuple(builds))
    installed = Installed(snapshot, tuple(Root(name, "package", name, modules=(name,)) for name in modules))
    with collecting("proof", skipped := []):
        tested = probe_runs(machine, installed, ImportTestOptions(_read_output, imports=True), lambda step: None)
    return Snapshot(packages=packages, import_tests=tested, skipped=tuple(skipped))


def test_an_empty_folder_and_an_import_that_complains_prove_nothing(env):
    write_files(env.site, {"empty/data.txt": "", "fine.py": "", "moans.py": "print('Failed to initialize NumPy')"})
    assert {"empty", "fine", "moans"} & set(facts_of(env, "empty", "fine", "moans").import_tests.worked) == {"fine"}


# It stands in for torch as far as the kernel uses it.
TORCH = """
    class Tensor:
        def mm(self, other): return self
        def __add__(self, other): return self
        def __getitem__(self, index): return self
        def sum(self): return self
        def item(self): {}
    def ones(*shape, device): return Tensor()
    class nn:
        class functional:
            pad = conv2d = lambda tensor, *more, **options: tensor
"""
A100 = GpuFacts("550.54", devices=(Device("A100", "8.0"),))


@pytest.mark.parametrize(
    ("body", "gpu", "kernels", "fails"),
    [
        ("return 12", A100, ("torch",), False),
        ("return 0", A100, (), True),
        ("raise RuntimeError('CUDA error: no kernel image is available for execution on the device')", A100, (), True),
        ("raise RuntimeError('CUDA error: out of memory')", A100, (), False),
        ("return 12", GpuFacts(devices=()), (), False),
    ],
)
def test_a_kernel_runs_where_there_is_a_gpu(env, body, gpu, kernels, fails):
    env.install("torch", "2.5.1", {"torch/__init__.py": TORCH.format(body)})
    snapshot = facts_of(env, "torch", gpu=gpu, builds=[Build("torch", accelerator="cuda")])
    errors = [finding for finding in evaluate(snapshot, load_catalog()).findings if finding.severity == "error"]
    assert snapshot.import_tests.kernels == kernels
    assert ["torch" in finding.subjects for finding in errors] == [True] * fails
    assert bool(snapshot.skipped) == ("memory" in body)


@pytest.mark.parametrize("python", [sys.executable, *glob.glob(str(Path.home() / ".pyenv/versions/*/bin/python"))])
def test_the_child_works_on_every_python_at_hand(python, tmp_path):
    # Files named like the modules that the child might want must not matter.
    write_files(".", {"good.py": "", "bad.py": "1 / 0", "signal.py": "1 / 0", "traceback.py": "1 / 0"})
    machine = Machine(LocalView(), python, {}, os.getcwd(), live=True)
    children = runner.Runner(machine, {"PYTHONDONTWRITEBYTECODE": "1"}, str(tmp_path), lambda step: None, math.inf)
    [[good, bad]] = children.run([Job("x", (import_step("good", "main"), import_step("bad", "main")))], 1)
    [failure] = _read_output(bad.output, None).failures
    assert (good.outcome, bad.outcome, failure.kind) == ("worked", "raised", "ZeroDivisionError")
    assert failure.frames[-1].path.endswith("bad.py")
