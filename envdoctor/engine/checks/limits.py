"""Shared memory, and the limits of `ulimit`, against what the program needs."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.engine.checks.calls.needs import needs_of, unmet
from envdoctor.engine.checks.gpu.severity import expects_gpu
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.fixes import Fix
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.variables import Limits

MIB = 1 << 20
DOCKER_SHM = 64 * MIB
SMALL_SHM = 256 * MIB  # two workers hold four batches, and 128 images of 224 by 224 are 74 MiB
LEAST_ROOM = 64 * MIB  # importing JAX, the smallest of them, takes 79 of private memory
WORKING_ROOM = 1280 * MIB  # beside its libraries; importing TensorFlow takes nearly that
THREAD_ROOM = 72 * MIB  # a stack and an arena of malloc, for each CPU
ENOUGH_LOCKED = 1024 * MIB
FEW_FILES = 128

_SHM_FIX = Fix(
    "Start the container with --shm-size=8g or --ipc=host. On Kubernetes, mount an emptyDir with 'medium: Memory' at"
    " /dev/shm. Or load the data with num_workers=0."
)
_SHM = (Cause("setting", ("/dev/shm",)),)


def shared_memory(snapshot: Snapshot) -> Iterator[Finding]:
    size, fault = snapshot.system.shm_bytes, _limits(snapshot).shm_fault
    workers = needs_of(snapshot, "workers", gpu=expects_gpu(snapshot))
    if workers and fault:
        problem = f"a DataLoader's workers pass batches through /dev/shm, which is {fault}"
        fix = Fix("Delete what dead jobs left in /dev/shm, or make it larger.") if fault == "full" else _SHM_FIX
        yield unmet(snapshot, workers[0], Finding("small-shm", "error", ("container",), problem, fix=fix, causes=_SHM))
    elif workers and size and size <= SMALL_SHM:
        problem = f"/dev/shm holds only {size // MIB} MiB, and a DataLoader's workers die when it is full"
        finding = Finding("small-shm", "error", ("container",), problem, fix=_SHM_FIX, causes=_SHM)
        yield unmet(snapshot, workers[0], finding, "the batches that wait, two for each worker, are larger than that")
    elif size and size <= DOCKER_SHM and snapshot.system.container and snapshot.has("torch"):
        # Without a GPU this is more likely a build step or a test run than the place where a model trains.
        followed = snapshot.imports is not None and snapshot.imports.program is not None
        distributed = bool(needs_of(snapshot, "process-group"))
        yield Finding(
            "small-shm",
            "warning" if expects_gpu(snapshot) and (distributed or not followed) else "note",
            ("container",),
            f"/dev/shm holds only {size // MIB} MiB: DataLoader workers with large batches will die of a bus error.",
            fix=_SHM_FIX,
            causes=_SHM,
        )


def address_space(snapshot: Snapshot) -> Iterator[Finding]:
    """A framework maps its libraries whole, and CUDA reserves addresses for all the memory of each GPU."""
    limits = _limits(snapshot)
    if not (limits.address_space and limits.mapped):
        return
    largest = max(limits.mapped, key=lambda one: (one.certain, one.size))
    label, limit = snapshot.label(largest.package), limits.address_space
    on_gpu = any(build.accelerator in ("cuda", "rocm") for build in snapshot.builds)
    gpu_memory = sum(one.memory_mib or 0 for one in snapshot.gpu.devices or () if on_gpu and not one.hidden) * MIB
    if fails := largest.size + LEAST_ROOM > limit and largest.certain:
        message = f"{label} cannot be imported: its libraries alone take {largest.size // MIB} MiB of address space."
    elif largest.size + WORKING_ROOM + THREAD_ROOM * (snapshot.system.cpu_count or 1) + gpu_memory > limit:
        users = "its threads and CUDA" if gpu_memory else "its threads"
        message = f"{label} can run out of address space: its libraries take {largest.size // MIB} MiB, before {users}."
    else:
        return
    yield Finding(
        "low-limit",
        "error" if fails else "warning",
        ("ulimit",),
        message,
        evidence=(Evidence("limit", f"ulimit -v is {limit // 1024} ({limit // MIB} MiB)"),),
        fix=Fix("Run 'ulimit -v unlimited'. Under a scheduler, limit real memory, not virtual memory."),
        affects=(largest.package,),
        causes=(Cause("setting", ("address space",)),),
    )


def locked_memory(snapshot: Snapshot) -> Iterator[Finding]:
    limits, variable = _limits(snapshot), snapshot.system.variable
    unused = variable("NCCL_IB_DISABLE") == "1" or (variable("NCCL_NET") or "").lower() == "socket"
    if limits.infiniband and limits.locked_memory is not None and limits.locked_memory < ENOUGH_LOCKED and not unused:
        needs = needs_of(snapshot, "process-group", gpu=True) if expects_gpu(snapshot) else []
        for need in [one for one in needs if one.constant("backend") != "gloo"][:1]:
            problem = f"ulimit -l lets it lock only {limits.locked_memory // 1024} KiB, so ibv_reg_mr fails in NCCL"
            fix = Fix("Run 'ulimit -l unlimited', or start the container with --ulimit memlock=-1.")
            finding = _low("memlock", problem, fix)
            yield unmet(snapshot, need, finding, "NCCL uses InfiniBand")


def open_files(snapshot: Snapshot) -> Iterator[Finding]:
    limit = _limits(snapshot).open_files
    for need in needs_of(snapshot, "workers", gpu=expects_gpu(snapshot))[:1] if limit and limit <= FEW_FILES else ():
        problem = f"ulimit -n allows {limit} open files, and each tensor from a DataLoader's worker holds one"
        fix = Fix("Run 'ulimit -n 65536', or call torch.multiprocessing.set_sharing_strategy('file_system').")
        finding = _low("nofile", problem, fix)
        yield unmet(snapshot, need, finding, "there are many workers, or many tensors in a batch")


def _low(limit: str, problem: str, fix: Fix) -> Finding:
    return Finding("low-limit", "error", ("ulimit",), problem, fix=fix, causes=(Cause("setting", (limit,)),))


def _limits(snapshot: Snapshot) -> Limits:
    """Those of this machine say nothing of one that is only described."""
    return Limits() if snapshot.gpu.assumed or not snapshot.limits else snapshot.limits


CHECKS = (shared_memory, address_space, locked_memory, open_files)
