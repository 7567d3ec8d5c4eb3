"""Build the release history in `rules/history/`. Each step keeps its results in the store, and can be run again."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path

from tools.history import reading, uv
from tools.history.store import PACKAGES, Store
from tools.history.writing import write_history

BATCH = 40  # packages that one run of uv resolves together


def main() -> None:
    options = _parser().parse_args()
    store = Store(options.store)
    interpreters = {_version_of(python): python for python in options.python}
    every_series = [*PACKAGES["imported"], *PACKAGES["read"]]
    if options.step == "list":
        _list(store, options.arguments or every_series + PACKAGES["listed"])
    elif options.step == "read":
        for package in options.arguments or every_series:
            if package not in store.packages():
                with tempfile.TemporaryDirectory() as scratch:  # this also puts its index page into uv's cache
                    uv.install(package, Path(scratch), ["--no-deps"])
                _list(store, [package])
            importing = interpreters if package in PACKAGES["imported"] else None
            if original := PACKAGES["builds"].get(package):
                reading.copy_readings(store, package, original)
            else:
                reading.read_package(store, package, importing, options.every)
    elif options.step == "installed":
        infos = [info for folder in options.arguments for info in Path(folder).glob("*.dist-info")]
        for package in sorted(set(store.packages()) - set(every_series)):
            reading.read_installed(store, package, [info for info in infos if reading.package_of(info) == package])
    elif options.step == "stdlib":
        reading.read_stdlib(store, interpreters)
    else:
        write_history(store, options.arguments or store.packages(), options.output)


def _list(store: Store, packages: list[str]) -> None:
    for start in range(0, len(packages), BATCH):
        batch = packages[start : start + BATCH]
        found = uv.list_releases(batch)
        for package, releases in found.items():
            store.save_releases(package, releases)
        if missing := sorted(set(batch) - found.keys()):
            print("not in uv's cache:", *missing, flush=True)


def _version_of(python: str) -> str:
    argv = [python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])"]
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tools.history", description=__doc__)
    parser.add_argument("step", choices=["list", "read", "installed", "stdlib", "write"])
    parser.add_argument("arguments", nargs="*", help="packages; for `installed`, folders such as site-packages")
    parser.add_argument("--python", action="append", default=[], help="an interpreter to import with; repeat it")
    parser.add_argument("--every", type=int, default=0, metavar="DAYS", help="read fewer series, this far apart")
    parser.add_argument("--store", type=Path, default=Path.home() / ".cache" / "envdoctor-history")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "rules" / "history")
    return parser


main()
