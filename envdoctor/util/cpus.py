"""How many CPUs this process may use."""

from __future__ import annotations

import contextlib
import os


def usable_cpus() -> int:
    """Slurm and taskset limit a process by its affinity; Docker and Kubernetes by its cgroup's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max", "rb") as file:
        quota, period = map(int, file.read().split())  # the quota is "max" if there is none
        count = min(count, max(1, quota // period))
    return count
