"""The logs of installers."""

import re
from pathlib import Path

import pytest

from tests.engine.explain.logs import in_project

_, *LOGS = re.split(r"(?m)^=== ", Path(__file__).with_name("installer_logs.txt").read_text(encoding="utf-8"))
CASES = [(*heading.split(" ;; "), log) for heading, log in (text.split("\n", 1) for text in LOGS)]
MESON = r"""
  [9 lines of output]
  + C:\Python313\python.exe C:\Temp\pip-install-a1\numpy_0123456789abcdef0123456789abcdef\meson.py setup
  Project version: 1.26.4
  ..\meson.build:1:0: ERROR: Unknown compiler(s): [['icl'], ['cl']]
"""
FAILED_BUILD = next(log for label, _, log in CASES if "flash-attn" in label)


@pytest.mark.parametrize(("label", "fix", "log"), CASES, ids=[f"{n}-{case[0]}" for n, case in enumerate(CASES)])
def test_a_failed_install(explained, label, fix, log):
    report, (rule, *subjects) = explained(log), label.split()
    assert (report["verdict"], report["rule"], set(report["subjects"])) == ("environment", rule, set(subjects))
    assert re.search(fix, report["advice"])


def test_the_output_may_be_wrapped_and_behind_a_prefix(explained):
    log = (
        "#9 2.113   × No solution found when resolving dependencies:\n"
        "#9 2.113   ╰─▶ Because front==1.0 depends on\n"
        "#9 2.113       core<2 and you require core>=2.1, we can conclude that your\n"
        "#9 2.113       requirements and front==1.0 are incompatible.\n"
        "#9 2.113       And because you require front==1.0, we can conclude that your requirements are unsatisfiable.\n"
    )
    assert explained(log)["message"].startswith("You require core>=2.1, but front 1.0 requires core<2.")


@pytest.mark.parametrize(
    ("log", "subject", "advice"),
    [
        ("ResolvePackageNotFound:\n  - libgcc-ng=9.1.0=hdf63c60_0\n  - ld_impl_linux-64", "libgcc-ng", "--no-builds"),
        ("PackagesNotFoundError: The following packages are not available:\n\n  - front=1.2\n", "front", "channel"),
        ("Encountered problems while solving:\n  - nothing provides __cuda needed by front-1.2-h0_0", "driver", "CUDA"),
        (MESON, "numpy", "Use Python 3.12, or numpy 2.1.0"),
        ("ERROR: No matching distribution found for cv2", "opencv-python", "Install opencv-python"),
        ("ERROR: front-1.0-cp38-cp38-win_amd64.whl is not a supported wheel on this platform.", "front", "pip debug"),
    ],
)
def test_other_wordings(explained, log, subject, advice):
    report = explained(log)
    assert subject in report["subjects"]
    assert advice in report["advice"]


@pytest.mark.parametrize(
    "log",
    [
        "ERROR: No matching distribution found for transfomers",
        "ERROR: No matching distribution found for tkinter",
        "Could not fetch URL: certificate verify failed\nERROR: No matching distribution found for torch",
        FAILED_BUILD.replace("ModuleNotFoundError: No module named 'torch'", "error: No space left on device"),
        FAILED_BUILD + "Starting without it\n" + in_project("ZeroDivisionError: division by zero"),
    ],
)
def test_what_the_environment_did_not_cause(explained, log):
    assert explained(log)["verdict"] != "environment"


def test_a_name_from_a_repository_is_not_put_into_a_command(explained):
    log = re.sub(r"Collecting .*\n.*tar\.gz.*", "Collecting git+https://example.org/lab/flash-attn.git", FAILED_BUILD)
    report = explained(log)
    assert "--no-build-isolation" in report["advice"]
    assert not report["fix"]["commands"]


@pytest.mark.parametrize(
    ("wanted", "ignored", "is_its_own"),
    [
        ("numpy>=2.3", "2.3.0 Requires-Python >=3.11", True),
        ("torch==2.3.0", "2.3.0 Requires-Python >=3.11", False),
        ("frob>=1", "2.3.0 Requires-Python >=3.11", False),
    ],
)
def test_a_python_range_is_not_taken_from_another_package(explained, wanted, ignored, is_its_own):
    report = explained(
        f"ERROR: Ignored the following versions that require a different python version: {ignored}\n"
        f"ERROR: Could not find a version that satisfies the requirement {wanted} (from versions: none)\n"
    )
    assert ("Python>=3.11" in report["message"]) == is_its_own
