"""The real pynvml, against a compiled stand-in for the driver's library."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import pynvml
import pytest

import envdoctor
from envdoctor.data.cuda import nvml_error
from envdoctor.model.gpu import GpuFacts
from envdoctor.probes.gpu import nvidia
from envdoctor.probes.gpu.libcuda import with_answer
from envdoctor.probes.gpu.visible_devices import select_devices
from envdoctor.targets.images import open_image
from tests.compiling import library
from tests.environments import brief, needs_old_wheels, write_files
from tests.images import system, write_folder

H100, GTX_1060, RTX_4090 = "NVIDIA H100|9|0|", "NVIDIA GeForce GTX 1060|6|1|", "NVIDIA GeForce RTX 4090|8|9|"


@cache
def stand_in(source, *options):
    return library(Path(__file__).with_name(source).read_text(), *options)


@pytest.fixture
def driver(tmp_path, monkeypatch, env):
    """Installs torch 2.8.0 for CUDA 12.8, and returns a function that describes the machine."""
    files = {"torch/__init__.py": "", "torch/version.py": "__version__ = '2.8.0+cu128'\ncuda = '12.8'"}
    env.install("torch", "2.8.0", files)
    write_files(
        tmp_path, {"driver/libnvidia-ml.so.1": stand_in("nvml.c"), "driver/libcuda.so.1": stand_in("libcuda.c")}
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    monkeypatch.setattr("envdoctor.probes.system._in_container", lambda machine: False)
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)

    def describe(*gpus, version="535.104.05", cuda=12020, init=0, **variables):
        variables |= {"GPUS": ";".join(gpus or ["NVIDIA L4|8|9|"]), "DRIVER": version, "CUDA_LEVEL": cuda}
        for name, value in {"CUDA_INIT": 999 if init else 0, **variables, "NVML_INIT": init}.items():
            monkeypatch.setenv(name, str(value))

    return describe


def test_a_later_minor_version_of_cuda_runs(driver, doctor, env, check):
    driver()
    gpu = doctor("snapshot", env).json()["gpu"]
    [device] = gpu["devices"]
    assert (gpu["driver_version"], gpu["driver_cuda"]) == ("535.104.05", "12.2")
    assert (device["name"], device["capability"], device["memory_mib"]) == ("NVIDIA L4", "8.9", 16384)
    assert check("--require-gpu") == []


@needs_old_wheels
def test_the_driver_is_never_cached(driver, check):
    driver()
    assert check() == check() == []
    driver("Tesla T4|7|5|", version="470.82.01", cuda=11040)
    [finding] = check()
    assert brief([finding]) == [("driver-too-old", "error", "torch", "driver")]
    assert "https://download.pytorch.org/whl/cu118" in finding["fix"]["commands"][-1]
    assert check("--driver", "550", "--gpu", "T4") == []


def test_every_error_of_nvml_is_in_the_table():
    codes = [value for name, value in vars(pynvml).items() if name.startswith("NVML_ERROR_") and type(value) is int]
    assert [code for code in codes if nvml_error(code).text == f"error {code}" and code <= 30] == []
    assert nvml_error(4711).fault == "nvml-error"


@pytest.mark.parametrize(
    ("init", "rule", "words"),
    [(18, "driver-mismatch", "differ"), (999, "no-gpu", "does not answer"), (17, "no-gpu", "blocks access")],
)
def test_nvml_does_not_start(driver, check, init, rule, words):
    driver(init=init)
    [finding] = check("--require-gpu")
    assert (finding["rule"], finding["severity"]) == (rule, "error")
    assert words in finding["message"]


@pytest.mark.parametrize(("init", "words"), [("hang", "no answer"), ("crash", "crash"), (13, "Function Not Found")])
def test_a_driver_that_cannot_be_asked_is_not_a_working_gpu(driver, doctor, env, monkeypatch, init, words):
    monkeypatch.setattr(nvidia, "TIME_LIMIT", 1.0 if init == "hang" else 30.0)
    driver(init=init)
    result = doctor("check", env, "--format", "json", "--require-gpu")
    assert result.status != 0
    assert [finding for finding in result.json()["findings"] if finding["severity"] != "note"] == []
    assert any(words in item["reason"] for item in result.json()["skipped"])


@pytest.mark.parametrize(
    ("states", "severity", "words"),
    [
        (["", "handle=999"], "error", "stopped answering"),
        (["", "query=15"], "error", "stopped answering"),
        (["", "handle=4"], None, None),  # withheld by a scheduler
        (["query=3"], None, None),
        (["mig-empty"], "error", "MIG mode is on"),
        (["mig-empty", ""], "warning", "1 of 2 GPUs"),
        (["mig-used"], None, None),
        (["fabric=2"], "error", "Fabric Manager"),
        (["old-fabric=1"], "error", "Fabric Manager"),
        (["fabric-failed"], "error", "Fabric Manager"),
        (["fabric=3"], None, None),
    ],
)
def test_the_state_of_each_gpu(driver, check, states, severity, words):
    driver(*(H100 + state for state in states))
    found = [(finding["severity"], words in finding["message"]) for finding in check()]
    assert found == ([(severity, True)] if severity else [])


def test_cuda_counts_from_the_fastest_gpu(driver, doctor, env, check):
    driver(GTX_1060, RTX_4090, CUDA_VISIBLE_DEVICES=0)
    assert check() == []
    assert "it is assumed that CUDA_VISIBLE_DEVICES selects" in " ".join(doctor("check", env).out.split())
    driver(GTX_1060, RTX_4090, CUDA_VISIBLE_DEVICES=1)
    [finding] = check()
    assert "CUDA_DEVICE_ORDER=PCI_BUS_ID" in str(finding["evidence"])
    driver(GTX_1060, RTX_4090, CUDA_VISIBLE_DEVICES=0, CUDA_DEVICE_ORDER="PCI_BUS_ID")
    [finding] = check()
    assert (finding["severity"], "PCI_BUS_ID" in str(finding["evidence"])) == ("error", False)


def test_cores_outrank_the_architecture_as_a_measure_of_speed(driver, doctor, env):
    driver("NVIDIA T400|7|5|cores=384", "Tesla V100|7|0|cores=5120", CUDA_VISIBLE_DEVICES=0)
    devices = doctor("snapshot", env).json()["gpu"]["devices"]
    assert [device["name"] for device in devices if not device["hidden"]] == ["Tesla V100"]


def test_a_pynvml_without_the_later_calls_is_enough(driver, tmp_path):
    """`nvidia-ml-py3` writes a pynvml.py from before these calls existed."""
    later = "Cuda|Mig|Fabric|NumGpuCores"
    removal = (
        f"\nimport re\nfor name in list(globals()):\n    re.match('nvml.*({later})', name) and globals().pop(name)\n"
    )
    write_files(tmp_path, {"old/pynvml.py": (Path(pynvml.__file__).read_text() + removal).encode()})
    driver()
    homes = [tmp_path / "old", Path(envdoctor.__file__).parents[1]]
    command = [sys.executable, "-I", "-S", "-B", "-c", nvidia._BOOTSTRAP, *homes]
    driver_facts, devices, _ = map(json.loads, subprocess.check_output(command).splitlines())
    assert (driver_facts["cuda"], devices["devices"][0]["capability"]) == (12020, [8, 9])


def test_no_gpu_is_no_fault_unless_one_is_required(driver, doctor, env, check, monkeypatch):
    monkeypatch.setattr("envdoctor.probes.run.probe_gpus", lambda *_: GpuFacts(devices=()))
    assert check() == []
    assert "--driver VERSION" in doctor("check", env).out
    assert [finding["rule"] for finding in check("--require-gpu")] == ["no-gpu"]


def test_another_machine_from_its_snapshot(driver, doctor, env, check):
    driver(GTX_1060, version="570.86.16", cuda=12080)
    doctor("snapshot", env, "-o", "node.json")
    driver()
    assert brief(check("--machine", "node.json")) == [("gpu-architecture", "error", "torch", "gpu")]


def test_cuda_compat_counts_only_where_the_loader_finds_it(driver, check, tmp_path, monkeypatch):
    compat = tmp_path / "cuda/compat"
    write_files(compat, {"libcuda.so.570.86.15": stand_in("libcuda.c", "-DLEVEL=12080")})
    (compat / "libcuda.so.1").symlink_to("libcuda.so.570.86.15")
    monkeypatch.setattr("envdoctor.probes.gpu.cuda_compat._FOLDERS", (str(compat),))
    driver("Tesla T4|7|5|", version="470.82.01", cuda=11040, NVIDIA_VISIBLE_DEVICES="all")
    assert [finding["rule"] for finding in check()] == ["driver-too-old"]
    assert check("--driver", "470", "--gpu", "T4") == []  # there the container hook would switch it on
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{compat}:{tmp_path}/driver")
    assert check() == []
    driver(RTX_4090, CUDA_INIT=804)
    assert brief(check()) == [("driver-mismatch", "error", "LD_LIBRARY_PATH", "driver", "cuda-toolkit")]


def stub():
    """Like the toolkit's, it needs no other library."""
    return library("int cuInit(unsigned flags) { return 34; } int cudbgGetAPI(void) { return 34; }", "-nostdlib")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("libcuda.so", stub, "stub"),
        ("libcuda.so", lambda: b"", "it is empty"),
        ("libcuda.so", lambda: library("int other;"), "undefined symbol: cuInit"),
        ("libcuda.so.470.82.01", lambda: stand_in("libcuda.c", "-DSTATUS=803"), "libcuda 470.82.01"),
    ],
)
def test_a_copy_that_hides_the_drivers_libcuda(driver, check, tmp_path, monkeypatch, name, content, words):
    write_files(tmp_path, {f"other/{name}": content()})
    (tmp_path / "other/libcuda.so.1").symlink_to(name)
    driver()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/other:{tmp_path}/driver")
    [finding] = check()
    assert (finding["severity"], finding["subjects"][:2]) == ("error", ["LD_LIBRARY_PATH", "driver"])
    assert words in finding["message"]
    assert finding["fix"]["commands"] == [f"export LD_LIBRARY_PATH={tmp_path}/driver"]
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/driver:{tmp_path}/other")
    assert check() == []


def test_the_stub_matters_to_a_program_that_imports_torch(driver, env, check, tmp_path):
    env.install("cuda-toolkit", "13.0.2", {})  # a package with the name of a subject
    write_files(tmp_path, {"driver/libcuda.so.1": stub(), "train.py": "import torch", "other.py": "import json"})
    driver()
    assert [finding["rule"] for finding in check("--for", tmp_path / "train.py")] == ["driver-library"]
    assert check("--for", tmp_path / "other.py") == []


def test_a_stub_is_no_fault_on_a_build_machine(driver, check, tmp_path, monkeypatch):
    write_files(tmp_path, {"link/libcuda.so.1": stub()})
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}/link")
    monkeypatch.setattr(nvidia, "_find_nvml", lambda machine: None)
    monkeypatch.setattr(nvidia, "_kernel_module_version", lambda view: None)
    assert check() == []
    assert brief(check("--driver", "570", "--gpu", "A100"))[0][:3] == ("driver-library", "error", "LD_LIBRARY_PATH")


@pytest.mark.parametrize(("status", "words"), [(999, "nvidia_uvm"), (2, "ulimit"), (100, "nvidia-smi -L")])
def test_cuda_does_not_start_though_nvml_does(driver, check, status, words):
    driver(CUDA_INIT=status)
    [finding] = check()
    assert (finding["rule"], finding["severity"], words in finding["fix"]["summary"]) == ("no-gpu", "error", True)
    driver(CUDA_INIT=status, CUDA_VISIBLE_DEVICES="")
    assert [finding["rule"] for finding in check()] == ["hidden-gpus"]


def test_cuda_without_the_device_for_unified_memory(tmp_path):
    root = write_folder(tmp_path / "root", {**system(), "dev/nvidiactl": b""})
    with open_image(root, None, None) as machine:
        failed, started = ({"libcuda": {"status": status, "count": 0}} for status in (999, 0))
        assert (with_answer(None, failed, machine).uvm, with_answer(None, started, machine).uvm) == ("missing", None)


def test_libcuda_outranks_nvml(driver, check):
    driver(init=999, CUDA_INIT=0)
    assert check("--require-gpu") == []


def test_a_libcuda_that_hangs_is_not_a_working_gpu(driver, doctor, env, monkeypatch):
    monkeypatch.setattr(nvidia, "TIME_LIMIT", 1.0)
    driver(CUDA_INIT="hang")
    assert doctor("check", env, "--require-gpu").status != 0


@pytest.mark.parametrize(("used", "warned"), [((15, 0), True), ((0, 15), False), ((4, 4), False)])
def test_other_processes_hold_the_memory(driver, check, used, warned):
    driver(*(f"{H100}used={gib}" for gib in used))
    assert brief(check()) == [("gpu-memory-held", "warning", "gpu")] * warned


@pytest.mark.parametrize(
    ("value", "seen", "why"),
    [
        ("1,0", [1, 0], None),
        ("", [], "off"),
        ("0,7,1", [0], "unmatched"),
        ("0,0", [], "repeated"),
        ("GPU-b", [1], None),
    ],
)
def test_visible_devices(value, seen, why):
    assert select_devices(value, ["GPU-aa", "GPU-bb"]) == (seen, why)
