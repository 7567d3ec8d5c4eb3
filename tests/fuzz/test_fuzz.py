"""No input makes a parser crash: a few seeded ones always, and atheris's on request."""

import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused(name):
    target, random = TARGETS[name], Random(name)
    seeds = target.seeds()
    for _ in range(target.quick):
        target.run(target.damage(random.choice(seeds), random))


@pytest.mark.on_request
@pytest.mark.parametrize("name", TARGETS)
def test_atheris_finds_nothing(name, tmp_path):
    seconds = os.environ.get("ENVDOCTOR_FUZZ_SECONDS", "60")
    options = (f"-max_total_time={seconds}", f"-artifact_prefix={tmp_path}/")
    argv = [sys.executable, "-m", "tests.fuzz.run", name, tmp_path / "corpus", *options]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
