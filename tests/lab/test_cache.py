"""In copies of real environments, after random changes, a cached snapshot equals an uncached one.

pytest -m on_request tests/lab/test_cache.py -k "healthy or numpy2"
"""

import os
import random
import shutil
import subprocess
import time

import pytest

from tests.lab.test_round_trip import DOCTOR, SPECIMENS, isolated  # noqa: F401

ROUNDS = 4


def change(sources, project, chance):
    """Files are replaced, never written in place: they are links to the lab's own."""
    path = chance.choice(sources)
    site, data, kind = path.parents[1], path.read_bytes(), chance.randrange(6)
    if kind == 0:
        shutil.rmtree(chance.choice(sorted(site.glob("*.dist-info")) or [path.parent]))
    elif kind == 1:
        chance.choice(sorted(site.rglob("*.so*")) or sources).unlink()
    elif kind == 2:
        (project / f"{chance.choice(['train', path.parent.name])}.py").write_text(f"import {path.parent.name}\n")
    elif kind == 3:
        name = chance.choice(["small", "chardet", "simplejson", "brotli"])  # the last three are often tried
        (site / f"{name}.py").write_text("import json\n")
        (site / f"{name}-1.0.dist-info").mkdir(exist_ok=True)
        (site / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (site / f"{name}-1.0.dist-info/RECORD").write_text(f"{name}.py,,12\n")
    else:
        before = path.stat()
        path.unlink()
        if kind == 4:
            path.write_bytes(data.replace(b"import os", b"import oz").replace(b"def ", b"de_ ", 1))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.on_request
@pytest.mark.parametrize("name", [name for name, specimen in SPECIMENS.items() if not specimen.heavy])
def test_cached_equals_uncached(name, tmp_path):
    specimen = SPECIMENS[name]
    specimen.ensure()
    original, chance = specimen.root / "env", random.Random(name)
    if not list(original.glob("lib/python3*/site-packages/*/*.py")):
        pytest.skip("it has no packages of its own")

    def snapshot(prefix, flags=""):
        command = f"cd {tmp_path} && XDG_CACHE_HOME={tmp_path}/.cache {DOCTOR} snapshot {prefix} --no-redact {flags}"
        return specimen.shell(command).stdout

    assert snapshot(original)
    copy = tmp_path / ".env"
    subprocess.run(["cp", "-al", original, copy], check=True)
    for _ in range(ROUNDS):
        time.sleep(0.03)
        assert snapshot(copy) == snapshot(copy, "--no-cache") != ""
        if sources := sorted(copy.glob("lib/python3*/site-packages/*/*.py")):
            change(sources, tmp_path, chance)
    shutil.rmtree(copy)
