"""The driver, the GPU and CUDA."""

from envdoctor.engine.checks import Check
from envdoctor.engine.checks.gpu.architectures import gpu_architecture
from envdoctor.engine.checks.gpu.cpu_builds import cpu_build
from envdoctor.engine.checks.gpu.devices import shared_memory, visible_devices
from envdoctor.engine.checks.gpu.driver import driver_age, driver_state, gpu_coverage
from envdoctor.engine.checks.gpu.libraries import cuda_libraries, cudnn_version

CHECKS: tuple[Check, ...] = (
    driver_state,
    visible_devices,
    driver_age,
    gpu_architecture,
    cuda_libraries,
    cudnn_version,
    cpu_build,
    shared_memory,
    gpu_coverage,
)
