"""Whether each build holds code that the GPUs can run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from envdoctor.data.cuda import cuda_release
from envdoctor.data.frameworks import frameworks, torch_family
from envdoctor.data.wheels import compiled_traits, usual_wheel
from envdoctor.engine.accelerators import cuda, rocm
from envdoctor.engine.accelerators.vendors import VENDORS, Vendor, targets, usable_devices
from envdoctor.engine.checks.gpu.amd import with_override_advice
from envdoctor.engine.checks.gpu.severity import severity_on_gpu
from envdoctor.engine.frameworks.base import FrameworkBuild
from envdoctor.engine.frameworks.builds import builds_for, framework_of, other_build
from envdoctor.engine.frameworks.stated import package_build
from envdoctor.model.causes import build_cause
from envdoctor.model.findings import PROJECT, Evidence, Finding, Severity, Skipped
from envdoctor.model.fixes import Fix
from envdoctor.model.snapshot import Snapshot
from envdoctor.specs.versions import dotted, numbers
from envdoctor.util.text import listed, unique

RULE = "gpu-architecture"

Gpus = Mapping[str, str]  # words for a GPU, by its architecture

_INVALID_PTX = "'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'"
_ORDER = (
    "CUDA numbers GPUs from the fastest, and that is the one with the most compute; "
    "CUDA_DEVICE_ORDER=PCI_BUS_ID makes it number them as nvidia-smi does"
)


def gpu_architecture(snapshot: Snapshot) -> Iterator[Finding | Skipped]:
    for vendor in VENDORS:
        builds = builds_for(vendor.ACCELERATOR, snapshot) if snapshot.gpu.devices_of(vendor.NAME) else []
        for device in usable_devices(snapshot, vendor) if builds and not snapshot.gpu.fault else ():
            if vendor.target(device, snapshot) is None:
                name, example = device.name or "a GPU", "sm_XY" if vendor is cuda else "gfxNNN"
                yield Skipped("gpu", f"the architecture of {name} is not known; add --gpu {example}")
        gpus = targets(snapshot, vendor) if builds else {}
        for known in builds if gpus else ():
            if known.build.architectures and not (vendor is cuda and frameworks()[known.framework].jit):
                yield from _by_code(known, vendor, gpus, snapshot)
            else:
                yield from _by_oldest_gpu(known, vendor, gpus, snapshot)
        if gpus:
            yield from _extensions(vendor, gpus, {name for b in builds for name in (b.name, *b.backend)}, snapshot)


def _by_code(known: FrameworkBuild, vendor: Vendor, gpus: Gpus, snapshot: Snapshot) -> Iterator[Finding | Skipped]:
    code = known.build.architectures or ()
    ways = {gpu: vendor.code_runs(code, gpu, known.built_with) for gpu in gpus}
    holds = Evidence("usually has" if known.code_from_table else "has", " ".join(code))
    if unserved := {gpu: gpus[gpu] for gpu, way in ways.items() if way is None}:
        finding = _no_kernels(known, vendor, unserved, holds, snapshot)
        # The table is of wheels; conda's builds list other architectures, and may add PTX.
        yield replace(finding, severity="warning") if known.code_from_table and known.from_conda else finding
    elif compiled := {gpu: gpus[gpu] for gpu, way in ways.items() if way == "ptx"}:
        severity = severity_on_gpu(known, snapshot) if len(compiled) == len(gpus) else "warning"
        yield _only_ptx(known, compiled, severity, holds, snapshot)
    elif snapshot.gpu.order_assumed and vendor is cuda:
        every = (cuda.target(device, snapshot) for device in snapshot.gpu.devices_of(cuda.NAME))
        if any(target and not cuda.code_runs(code, target, known.built_with) for target in every):
            selected = f"that CUDA_VISIBLE_DEVICES selects {listed(list(gpus.values()))}"
            yield Skipped("gpu", f"{known.label} cannot use every GPU here, and it is assumed {selected}: {_ORDER}")


def _by_oldest_gpu(
    known: FrameworkBuild, vendor: Vendor, gpus: Gpus, snapshot: Snapshot
) -> Iterator[Finding | Skipped]:
    """With no list of code, only a GPU that its CUDA or its release has dropped is certain."""
    release = cuda_release(numbers(known.build.cuda))
    stated = numbers(framework_of(known).wheel(known).oldest_gpu) if vendor is cuda else ()
    oldest = max(release.lowest if release else (), stated)
    if dropped := {gpu: words for gpu, words in gpus.items() if cuda.capability_in(gpu) < oldest}:
        who = f"CUDA {release.cuda[0]}" if release and release.lowest == oldest else known.label
        reason = Evidence("why", f"{who} supports compute capability {dotted(oldest)} and later")
        yield _no_kernels(known, vendor, dropped, reason, snapshot)
    elif not frameworks()[known.framework].jit and not rocm.wheel_targets(snapshot):
        yield Skipped("gpu", f"{known.label}: it is not known which GPU architectures it has code for")


def _no_kernels(known: FrameworkBuild, vendor: Vendor, unserved: Gpus, reason: Evidence, snapshot: Snapshot) -> Finding:
    every = len(unserved) == len(targets(snapshot, vendor))
    default = rocm.default_device(snapshot) if vendor is rocm else None
    fatal = every or (default is not None and vendor.target(default, snapshot) in unserved)
    fix = other_build(known, snapshot, "" if every else f"Or leave that GPU out with {vendor.VISIBLE_DEVICES}.")
    guessed = (Evidence("assumes", _ORDER),) if snapshot.gpu.order_assumed and vendor is cuda else ()
    built = f", built for {known.platform}," if known.built_with else ""
    finding = Finding(
        RULE,
        severity_on_gpu(known, snapshot) if fatal else "warning",
        (known.name, "gpu", *known.backend),
        f"{known.label}{built} has no kernels for {listed(list(unserved.values()))}.",
        evidence=(Evidence("error", vendor.NO_KERNELS), reason, *known.assumes, *guessed),
        fix=fix,
        causes=(build_cause(known.name),),
    )
    return with_override_advice(finding, known.build.architectures or (), snapshot) if vendor is rocm else finding


def _only_ptx(known: FrameworkBuild, gpus: Gpus, severity: Severity, holds: Evidence, snapshot: Snapshot) -> Finding:
    """The driver compiles PTX, so minor-version compatibility does not cover it."""
    driver, release = cuda.effective_driver(snapshot), cuda_release(numbers(known.build.cuda))
    problem = f"{known.label} has only PTX for {listed(list(gpus.values()))}"
    finding = Finding(
        RULE,
        "note",
        (known.name, "gpu"),
        f"{problem}: the driver compiles it, which makes the first run slow.",
        evidence=(holds, *known.assumes),
        fix=other_build(known, snapshot),
        causes=(build_cause(known.name),),
    )
    if driver and release and driver.compiles(release.ptx) is False:
        needs = Evidence("needs", f"driver {release.branch} or later, for CUDA {known.build.cuda}")
        error = Evidence("error", cuda.NEWER_PTX)
        return replace(
            finding,
            rule="driver-too-old",
            severity=severity,
            subjects=(known.name, "driver", "gpu"),
            message=f"{problem}, and {driver.label} is too old to compile it.",
            evidence=(error, holds, needs, *known.assumes),
            fix=other_build(known, snapshot, f"Or upgrade the NVIDIA driver to {release.branch} or later."),
        )
    newest, reported = max(map(cuda.capability_in, gpus)), numbers(framework_of(known).wheel(known).ptx_fails)
    # TensorFlow also generates PTX while it runs, which goes wrong for a GPU that is newer than its CUDA.
    if known.framework == "tensorflow" and release and newest > release.highest:
        certain = bool(reported) and newest >= reported
        return replace(
            finding,
            severity=severity if certain else "warning",
            message=f"{problem}, and some of its kernels {'do' if certain else 'may'} not compile for that GPU.",
            evidence=(Evidence("error", _INVALID_PTX), holds),
            fix=Fix("Use NVIDIA's TensorFlow container, or build TensorFlow from source with CUDA 12.8 or later."),
        )
    return finding


def _extensions(vendor: Vendor, gpus: Gpus, examined: set[str], snapshot: Snapshot) -> Iterator[Finding]:
    """Check the packages that extend torch: by their binaries where those were read, and otherwise by the table."""
    held: dict[str, list[str]] = {}
    for code in snapshot.native.gpu_code if snapshot.native else ():
        held.setdefault(code.owner, []).extend(n for n in code.architectures if n.startswith("gfx") == (vendor is rocm))
    for name in unique([*held, *snapshot.active]):
        if name in examined or not (held.get(name) or name in (*torch_family().extensions, *torch_family().compilers)):
            continue
        extension = package_build(snapshot, name)
        if held.get(name) and extends_torch(name, snapshot):
            unserved = [words for gpu, words in gpus.items() if vendor.code_runs(held[name], gpu, None) is None]
            reason = Evidence("has", " ".join(unique(held[name])))
        elif extension and extension.is_usual_wheel and vendor is cuda:
            oldest = numbers(usual_wheel(name, extension.build.version).oldest_gpu)
            unserved = [words for gpu, words in gpus.items() if cuda.capability_in(gpu) < oldest]
            reason = Evidence("needs", f"compute capability {dotted(oldest)} or later")
        else:
            continue
        if unserved:
            yield _extension_finding(name, vendor, unserved, reason, gpus, snapshot)


def extension_label(name: str, snapshot: Snapshot) -> str:
    return "The project" if name == PROJECT else snapshot.label(name)


def extends_torch(name: str, snapshot: Snapshot) -> bool:
    package = snapshot.package(name)
    return name in (PROJECT, *torch_family().extensions) or bool(
        package and package.dependencies & {"torch", "pytorch"}
    )


def _extension_finding(
    name: str, vendor: Vendor, unserved: list[str], reason: Evidence, gpus: Gpus, snapshot: Snapshot
) -> Finding:
    """Such a package imports well, and many programs have a slower way without its kernels."""
    version = snapshot.version(name)
    essential = name in torch_family().extensions and not compiled_traits(name, version).imports_alone
    oldest = numbers(usual_wheel(name, version).oldest_gpu) if vendor is cuda else ()
    if any(cuda.capability_in(gpu) < oldest for gpu in gpus):
        advice = f"Run the program without {name}, or install an earlier release that supports this GPU, if one does."
    else:
        wanted = ";".join(dotted(cuda.capability_in(gpu)) or gpu for gpu in gpus)
        variable = "TORCH_CUDA_ARCH_LIST" if vendor is cuda else "PYTORCH_ROCM_ARCH"
        advice = f"Install a build for this GPU, or compile it with {variable}='{wanted}'."
    return Finding(
        RULE,
        "error" if essential and snapshot.gpu.must_work and len(unserved) == len(gpus) else "warning",
        (name, "gpu"),
        f"{extension_label(name, snapshot)} has no kernels for {listed(unserved)}, and fails when one is called.",
        evidence=(reason,),
        fix=Fix(advice),
        symptom_of=(build_cause("torch"),),
    )
