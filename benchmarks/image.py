"""Checking an image archive, against unpacking it with tar and checking the folder.

    python benchmarks/image.py ARCHIVE... [--python PATH] [--rounds N]

The archives are those of `docker save` or OCI archives of one image. The aim is at most 1.5 times the time
of the other way, and under 500 MB of memory; the exit status says whether it was met. Linux only.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MAX_RATIO = 1.5
MAX_MEGABYTES = 500


class Measure(NamedTuple):
    seconds: float
    megabytes: float  # the peak of resident memory, which counts mapped files too
    verdict: list[tuple[str, str]]


def check(target: Path, python: str) -> Measure:
    options = ["--python", python, "--driver", "535", "--gpu", "A100", "--no-cache", "--format", "json"]
    started = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen([sys.executable, "-m", "envdoctor", "check", target, *options], stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1):
            sys.exit(f"envdoctor could not check {target}")
        output.seek(0)
        findings = json.load(output)["findings"]
    return Measure(seconds, usage.ru_maxrss / 1024, [(f["rule"], f["severity"]) for f in findings])


def layers(folder: Path) -> list[Path]:
    if (folder / "manifest.json").exists():
        return [folder / name for name in json.loads((folder / "manifest.json").read_bytes())[0]["Layers"]]

    def blob(descriptor: dict[str, str]) -> Path:
        return folder / "blobs" / descriptor["digest"].replace(":", "/")

    document = json.loads((folder / "index.json").read_bytes())
    while "manifests" in document:
        document = json.loads(blob(document["manifests"][0]).read_bytes())
    return [blob(layer) for layer in document["layers"]]


def apply_whiteouts(root: str) -> None:
    """Or a package that a layer upgraded would be there twice. Opaque folders are not handled."""
    for marker in list(Path(root).rglob(".wh.*")):
        subprocess.run(["rm", "-rf", "--", marker, marker.with_name(marker.name.removeprefix(".wh."))], check=True)


def unpack_and_check(archive: Path, python: str) -> Measure:
    """Generous to this side: it verifies no digests, and is not timed applying whiteouts or cleaning up."""
    with tempfile.TemporaryDirectory() as blobs, tempfile.TemporaryDirectory() as root:
        started = time.perf_counter()
        subprocess.run(["tar", "-xf", archive, "-C", blobs], check=True)
        unpacking = time.perf_counter() - started
        for layer in layers(Path(blobs)):
            started = time.perf_counter()
            subprocess.run(["tar", "-xf", layer, "-C", root, "--anchored", "--exclude=dev/*"], check=True)
            unpacking += time.perf_counter() - started
            apply_whiteouts(root)
        checked = check(Path(root), python)
        return checked._replace(seconds=unpacking + checked.seconds)


def compare(archive: Path, python: str, rounds: int) -> bool:
    pairs = [(check(archive, python), unpack_and_check(archive, python)) for _ in range(rounds)]
    if any(direct.verdict != unpacked.verdict for direct, unpacked in pairs):
        sys.exit(f"{archive}: the two ways disagree: {pairs[0][0].verdict} and {pairs[0][1].verdict}")
    ours, theirs = (statistics.median(measure.seconds for measure in side) for side in zip(*pairs, strict=True))
    megabytes = max(direct.megabytes for direct, _ in pairs)
    print(
        f"{archive.name} ({archive.stat().st_size / 1e9:.1f} GB): {ours:.1f} s, against {theirs:.1f} s "
        f"to unpack and check: {ours / theirs:.2f}×, in {megabytes:.0f} MB"
    )
    return ours / theirs <= MAX_RATIO and megabytes < MAX_MEGABYTES


def main() -> int:
    parser = argparse.ArgumentParser(description="Time checking an image against unpacking it first.")
    parser.add_argument("archives", nargs="+", type=Path, metavar="ARCHIVE")
    parser.add_argument("--python", default="/opt/venv/bin/python", help="in the image: the folder has no ENV")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    met = [compare(archive, args.python, args.rounds) for archive in args.archives]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
