"""What frameworks were built for, from files laid out as their wheels have them."""

import pytest

from tests.compiling import defining, library, runpath
from tests.environments import brief, write_files
from tests.gpu_code import bundle, container, library_with

TORCH = """
    __all__ = ['__version__', 'debug', 'cuda', 'git_version', 'hip']
    __version__ = '{}'
    debug = False
    cuda: Optional[str] = {!r}
    hip: Optional[str] = {!r}
"""
WINDOWS_TENSORFLOW = "build_info = {'cuda_version': '64_112', 'cudnn_version': '64_8', 'is_cuda_build': True}"
TENSORFLOW = (
    "build_info = collections.OrderedDict([('cuda_compute_capabilities', ['sm_80', 'compute_90']),"
    " ('cuda_version', '12.5.1'), ('cudnn_version', '9'), ('is_cuda_build', True), ('is_rocm_build', False)])"
)
CUDA_12 = ("cudart.so.12", "cublas.so.12", "cufft.so.11", "cusolver.so.11", "cusparse.so.12")
MACHINE = ("--driver", "550", "--gpu", "A100")
EMPTY = library(defining("nothing"))


def install_torch(env, version="2.5.1+cu124", cuda="12.4", hip=None, files=()):
    files = {"torch/__init__.py": "", "torch/version.py": TORCH.format(version, cuda, hip), **dict(files)}
    env.install("torch", version.partition("+")[0], files)


def build_of(doctor, env):
    return {key: value for key, value in doctor("snapshot", env).json()["builds"][0].items() if value}


def test_torch_with_its_own_list_of_architectures(env, doctor, check):
    binary = library('const char *texts[] = {"sm_", "sm_80 sm_90 compute_90", "sm_count"};')
    install_torch(env, "2.99.0a0+vendor", files={"torch/lib/libtorch_python.so": binary})
    assert build_of(doctor, env)["architectures"] == ["sm_80", "sm_90", "compute_90"]
    [finding] = check("--driver", "550", "--gpu", "T4")
    assert finding["rule"] == "gpu-architecture"
    assert finding["fix"]["commands"] == []  # a vendor's build is never replaced


def test_rocm_is_not_checked_against_nvidias_driver(env, check):
    install_torch(env, "2.5.1+rocm6.2", None, "6.2.41133")
    assert check("--driver", "390") == []


def test_a_rocm_torch_needs_both_its_own_kernels_and_those_of_rocblas(env, doctor, check):
    files = {f"torch/lib/rocblas/library/TensileLibrary_lazy_{name}.dat": "" for name in ("gfx90a", "gfx1030")}
    files["torch/lib/libtorch_hip.so"] = library_with(".hip_fatbin", bundle(["gfx90a:xnack-", "gfx1100"]))
    install_torch(env, "2.99.0+rocm9.0", None, "9.0.1", files)
    assert build_of(doctor, env)["architectures"] == ["gfx90a"]
    assert check("--gpu", "MI250") == []
    assert brief(check("--gpu", "gfx1100")) == [("gpu-architecture", "error", "torch", "gpu")]


def test_jaxs_rocm_plugin_needs_the_hip_of_its_major_version(env, doctor, check, tmp_path, monkeypatch):
    hip = library("", soname="libamdhip64.so.77")
    plugin = library_with(".hip_fatbin", bundle(["gfx942"]), needs={"libamdhip64.so.77": hip})
    env.install("jax", "0.9.0", {"jax/__init__.py": ""})
    env.install("jax-rocm77-plugin", "0.9.0", {"jax_rocm77_plugin/_prng.so": plugin})
    write_files(tmp_path, {"rocm/lib/libamdhip64.so.77": hip, "rocm/.info/version": "77.0.2-56\n"})
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    [finding] = check("--gpu", "MI300X")
    assert f"{tmp_path}/rocm/lib" in finding["fix"]["commands"][0]
    assert "77.0.2" in doctor("report", env).out
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "rocm/lib"))
    assert check("--gpu", "MI300X") == []
    assert [finding["rule"] for finding in check("--gpu", "MI250")] == ["gpu-architecture"]


def test_cudnns_own_files_say_which_gpus_it_has_dropped(env, check):
    files = {"tensorflow/python/platform/build_info.py": "build_info = {'is_cuda_build': True}"}
    files["tensorflow/libtensorflow_framework.so.2"] = library("", runpath("$ORIGIN/../nvidia/cudnn/lib"))
    requires = [f"nvidia-{name}; extra == 'and-cuda'" for name in ("cuda-runtime-cu12>=12.5.82", "cudnn-cu12>=9.10.2")]
    env.install("tensorflow", "2.99.0", files, requires=requires)
    cudnn = {f"nvidia/cudnn/lib/lib{name}": EMPTY for name in (*CUDA_12, "cudnn.so.9")}
    cudnn["nvidia/cudnn/lib/libcudnn_cnn.so.9"] = library_with(".nv_fatbin", container("sm_80", "sm_90"))
    env.install("nvidia-cudnn-cu12", "9.99.0", cudnn)
    assert check(*MACHINE) == []
    [finding] = check("--driver", "550", "--gpu", "T4")
    assert "gets cuDNN 9.99.0, which has no kernels for T4" in finding["message"]


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("tensorflow", {"tensorflow/python/platform/build_info.py": WINDOWS_TENSORFLOW}, ("cuda", "11.2", "8")),
        (
            "tensorflow-cpu",
            {"tensorflow/python/platform/build_info.py": "build_info = {'is_cuda_build': False}"},
            ("cpu", None, None),
        ),
        (
            "paddlepaddle-gpu",
            {"paddle/version/__init__.py": "cuda_version     = '11.8'\ncudnn_version    = '8.6.0'"},
            ("cuda", "11.8", "8.6"),
        ),
        ("paddlepaddle", {"paddle/version/__init__.py": "cuda_version = 'False'"}, ("cpu", None, None)),
        ("cupy-cuda12x", {"cupy/.data/_wheel.json": '{"cuda": "12.x", "packaging": "pip"}'}, ("cuda", "12", None)),
        (
            "onnxruntime-gpu",
            {"onnxruntime/capi/onnxruntime_providers_cuda.dll": b"MZ\0cublas64_11.dll\0cudnn64_8.dll\0"},
            ("cuda", "11", "8"),
        ),
        (
            "xformers",
            {"xformers/cpp_lib.json": '{"version": {"cuda": 1201, "torch": "2.5.1+cu121"}}'},
            ("cuda", "12.1", None),
        ),
    ],
)
def test_build_facts(env, doctor, name, files, expected):
    env.install(name, "1.0", files)
    assert tuple(map(build_of(doctor, env).get, ("accelerator", "cuda", "cudnn"))) == expected


def test_tensorflow_does_not_find_a_wheel_that_its_run_path_leaves_out(env, check):
    framework = library("", runpath("$ORIGIN/../nvidia/lib"), "-Wl,-z,nodefaultlib")
    files = {
        "tensorflow/python/platform/build_info.py": TENSORFLOW,
        "tensorflow/libtensorflow_framework.so.2": framework,
    }
    env.install("tensorflow", "2.21.0", files)
    folders = {name: "cusolver/lib" if "cusolver" in name else "lib" for name in (*CUDA_12, "cudnn.so.9")}
    env.install("nvidia-toolkit", "12.5", {f"nvidia/{folder}/lib{name}": EMPTY for name, folder in folders.items()})
    [finding] = check(*MACHINE)
    assert (finding["rule"], finding["severity"]) == ("cuda-library-missing", "error")
    assert "nvidia/cusolver/lib" in finding["fix"]["commands"][0]


def test_tensorflow_gets_the_libraries_that_its_loader_would_find(env, check, tmp_path, monkeypatch):
    files = {
        "tensorflow/python/platform/build_info.py": TENSORFLOW,
        "tensorflow/libtensorflow_framework.so.2": library("", runpath("$ORIGIN/../nvidia/lib"), "-Wl,-z,nodefaultlib"),
    }
    env.install("tensorflow", "2.18.0", files, requires=["nvidia-cudnn-cu12==9.3.0.75; extra == 'and-cuda'"])
    [finding] = check(*MACHINE)
    assert brief([finding]) == [("cuda-library-missing", "error", "tensorflow", "cuda-toolkit", "cudnn")]
    assert "tensorflow[and-cuda]==2.18.0" in finding["fix"]["commands"][-1]
    env.install("nvidia-toolkit", "12.5", {f"nvidia/lib/lib{name}": EMPTY for name in CUDA_12})
    env.install("nvidia-cudnn-cu12", "9.3.0.75", {"nvidia/lib/libcudnn.so.9": EMPTY})
    assert check(*MACHINE) == []
    write_files(tmp_path, {"old/libcudnn.so.9.1.0": EMPTY})
    (tmp_path / "old/libcudnn.so.9").symlink_to("libcudnn.so.9.1.0")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "old"))
    assert brief(check(*MACHINE)) == [("cudnn-version", "error", "LD_LIBRARY_PATH", "cudnn", "tensorflow")]


def test_bitsandbytes_needs_a_binary_for_torchs_very_cuda(env, check):
    install_torch(env, "2.8.0+cu129", "12.9")
    env.install("bitsandbytes", "0.45.5", {f"bitsandbytes/libbitsandbytes_cuda{n}.so": EMPTY for n in (118, 128)})
    assert brief(check("--driver", "580", "--gpu", "A100")) == [("torch-extension", "error", "bitsandbytes", "torch")]


@pytest.mark.parametrize(("value", "refused"), [("128", False), ("121", True), ("12.8", True)])
def test_bitsandbytes_opens_only_the_binary_that_its_variable_names(env, check, monkeypatch, value, refused):
    install_torch(env, "2.8.0+cu129", "12.9")
    env.install("bitsandbytes", "0.45.5", {f"bitsandbytes/libbitsandbytes_cuda{n}.so": EMPTY for n in (118, 128)})
    monkeypatch.setenv("BNB_CUDA_VERSION", value)
    expected = [("refused-variable", "error", "BNB_CUDA_VERSION", "bitsandbytes")]
    assert brief(check("--driver", "580", "--gpu", "A100")) == expected * refused


@pytest.mark.parametrize(("version", "errors"), [("2.1.0", 0), ("2.2.0", 1)])
def test_a_gate_that_only_the_source_states(env, check, version, errors):
    source = """
        mmcv_minimum_version = '2.0.0rc4'
        mmcv_maximum_version = '2.2.0'
        def gate():
            assert mmcv_version < digit_version(mmcv_maximum_version)
    """
    env.install("mmdet", "3.3.0", {"mmdet/__init__.py": source})
    env.install("mmcv", version)
    assert brief(check()) == [("enforced-pin", "error", "mmdet", "mmcv")] * errors


def test_nvcc_matters_only_where_something_compiles(env, check, tmp_path, monkeypatch):
    install_torch(env)
    write_files(tmp_path, {"cuda/bin/nvcc": "", "cuda/include/cuda.h": "#define CUDA_VERSION 11080\n"})
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    assert check() == []
    write_files(".", {"setup.py": "ext_modules = [CUDAExtension('ops', ['ops.cu'])]"})
    [finding] = check()
    assert finding["rule"] == "nvcc-version"
    assert "nvcc is 11.8" in finding["message"]
