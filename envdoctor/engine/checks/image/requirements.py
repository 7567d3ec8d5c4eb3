"""`NVIDIA_REQUIRE_*`: the conditions without which NVIDIA's runtime refuses to start a container.

Spaces separate alternatives and commas join terms, as in libnvidia-container's src/cli/dsl.c.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from envdoctor.data.gpus import nvidia_gpus
from envdoctor.engine.accelerators.cuda import host_driver
from envdoctor.model.findings import Evidence, Finding, Severity, Skipped
from envdoctor.model.fixes import Fix
from envdoctor.model.gpu import Device, GpuFacts
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.markers import all_true, any_true
from envdoctor.specs.versions import dotted, numbers

RULE = "container-requirement"

_TERM = r"(\w+)(<=|>=|!=|=|<|>)(.+)"
_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # Go's strconv.ParseBool


def container_requirements(snapshot: Snapshot) -> Iterator[Finding | Skipped]:
    driver = host_driver(snapshot)  # --driver gives only a version
    level = dotted(driver.cuda) if driver and not driver.newer_than_table else None
    gpu = replace(snapshot.gpu, driver_cuda=level)
    # A container that is running has met its conditions, or is under a runtime that ignores them.
    if not gpu.assumed or snapshot.system.variable("NVIDIA_DISABLE_REQUIRE") in _TRUE:
        return
    if gpu.devices and not gpu.devices_of("nvidia"):
        return
    for name, condition in _conditions(snapshot):
        met = all_true(_met_by(condition, gpu, device) for device in gpu.devices_of("nvidia") or (Device(),))
        if met is False:
            yield _refusal(name, condition, gpu)
        elif met is None:
            yield Skipped(RULE, f"whether {name} lets the container start depends on the exact driver and GPU")


def _conditions(snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    variables = dict(snapshot.system.variables or ())
    for name, value in variables.items():
        if name.startswith("NVIDIA_REQUIRE_") and not name.startswith("NVIDIA_REQUIRE_JETPACK") and value.split():
            yield name, value
    toolkit = numbers(variables.get("CUDA_VERSION"))
    if len(toolkit) > 1 and snapshot.system.container and not variables.get("NVIDIA_REQUIRE_CUDA"):
        yield "CUDA_VERSION", f"cuda>={toolkit[0]}.{toolkit[1]}"


def _met_by(condition: str, gpu: GpuFacts, device: Device) -> bool | None:
    name = (device.name or "").lower()
    brands = next((row.brands for row in nvidia_gpus().brands if re.search(row.pattern, name)), (None,))
    facts = {"cuda": gpu.driver_cuda, "driver": gpu.driver_version, "arch": device.capability}
    results = {_met(condition, {**facts, "brand": brand}) for brand in brands}
    return results.pop() if len(results) == 1 else None


def _met(condition: str, facts: Mapping[str, str | None]) -> bool | None:
    return any_true(all_true(_holds(term, facts) for term in one.split(",") if term) for one in condition.split())


def _holds(term: str, facts: Mapping[str, str | None]) -> bool | None:
    found = re.fullmatch(_TERM, term.lower())
    fact = facts.get(found[1]) if found else None
    if found is None or fact is None:
        return None
    compare = _OPERATORS[found[2]]
    if found[1] == "brand":
        return bool(compare(fact, found[3])) if found[2] in ("=", "!=") else None
    have, want = numbers(fact), numbers(found[3])
    if not have or not want:
        return None
    if found[1] == "driver" and len(have) == 1 and have == want[:1] and found[2] not in (">=", "<"):
        return None  # --driver 535 stands for the whole branch
    if found[1] == "driver" and have == want[: len(have)] and any(want[len(have) :]):
        return None
    width = max(len(have), len(want))
    return bool(compare(have + (0,) * (width - len(have)), want + (0,) * (width - len(want))))


def _refusal(name: str, condition: str, gpu: GpuFacts) -> Finding:
    first, *others = condition.split()
    level = f" (CUDA {gpu.driver_cuda})" if gpu.driver_cuda else ""
    machine = [f"driver {gpu.driver_version}{level}"] if gpu.driver_version else []
    machine += dict.fromkeys(device.name or f"capability {device.capability}" for device in gpu.devices_of("nvidia"))
    # Only the runtime's older mode reads CUDA_VERSION as a condition.
    severity: Severity = "warning" if name == "CUDA_VERSION" else "error"
    refuses = "may refuse" if name == "CUDA_VERSION" else "will refuse"
    return Finding(
        RULE,
        severity,
        ("container", "gpu" if first.startswith(("arch", "brand")) else "driver"),
        f"NVIDIA's runtime {refuses} to start this container on that machine: the image asks for {first}.",
        evidence=(
            Evidence(
                "image", f"{name} asks for {first}" + (f", or for one of {len(others)} other cases" if others else "")
            ),
            Evidence("machine", ", ".join(machine)),
        ),
        fix=Fix(
            f"Run it on a machine that meets {first}, or build FROM a CUDA image that this machine meets. "
            "If the program is known to work there, ENV NVIDIA_DISABLE_REQUIRE=true lifts the condition."
        ),
    )
