"""Two OpenMP runtimes in one process. Intel's and LLVM's abort or crash when one starts beside another."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from envdoctor.binary.contents import openmp_registration
from envdoctor.binary.formats.base import Binary
from envdoctor.model.native import Clash
from envdoctor.probes.libraries.index import stem
from envdoctor.probes.libraries.replay import Load, Replay, Run
from envdoctor.probes.libraries.uses import Use, clash_between

KMP_ENTRY = b"__kmpc_fork_call"

# conda-forge's third forwards to its last.
_INTEL_RUNTIME = ("libiomp5.so", "libiomp5.dylib", "libiomp5md.dll", "libomp.dll")


def openmp_clashes(replay: Replay, runs: Sequence[Run], uses: Mapping[Binary, Use]) -> Iterator[Clash]:
    if any(obj.binary.defines(KMP_ENTRY) for obj in replay.started.global_scope):
        return  # every call binds to that one, so no other starts
    runtimes = dict(_runtimes_of_mkl(replay, runs, uses))
    runtimes |= {binary: use for binary, use in uses.items() if binary.defines(KMP_ENTRY)}
    if len(runtimes) < 2:
        return
    # Each leaves a mark in the environment when it starts. A DLL that only forwards to another has none.
    marks = {binary: replay.binaries.scan(binary, openmp_registration) for binary in runtimes}
    for one, other in combinations(sorted(runtimes, key=lambda binary: -binary.export_count), 2):
        # The first has more entry points, so it can serve both. Off Linux, releases that miss each other's mark crash.
        if marks[one] and marks[other] and (marks[one] == marks[other] or one.system != "Linux"):
            clash = clash_between(replay, runs, Clash("openmp"), runtimes[one], runtimes[other])
            # One package picks among its own copies.
            if clash.together or (len(set(clash.packages)) > 1 and _both_load(replay, runtimes[one], runtimes[other])):
                yield clash


def _both_load(replay: Replay, one: Use, other: Use) -> bool:
    """Whether both files are loaded in some order of imports, so that neither stands in for the other."""
    if one.obj.alias != other.obj.alias or one.obj.alias is None:
        return True
    return replay.started.system != "Linux" and any(
        "/" in use.obj.name and use.obj.name != use.obj.alias for use in (one, other)
    )


def _runtimes_of_mkl(replay: Replay, runs: Sequence[Run], uses: Mapping[Binary, Use]) -> Iterator[tuple[Binary, Use]]:
    """MKL's single library opens Intel's runtime, from its own folder, at the first threaded call."""
    if replay.index.context.machine.variables.get("MKL_THREADING_LAYER", "INTEL").upper() != "INTEL":
        return
    loads = [use.load._replace(path=use.obj.path) for use in uses.values() if "mkl_rt" in use.obj.path]
    for run in runs:
        loads += [Load(c.step, path, c.owner, "possible") for c in run.ctypes_steps for path in c.loads.later]
    for load in (load for load in loads if stem(load.path).removeprefix("lib") == "mkl_rt"):
        for name in _INTEL_RUNTIME:
            if replay.index.exists(path := posixpath.join(posixpath.dirname(load.path), name)):
                yield from (
                    (obj.binary, Use(obj, load)) for obj in replay.started.fork().load(path, via="MKL").scope[:1]
                )
