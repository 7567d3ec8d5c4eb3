"""Which Python and which program a command line runs."""

import os
import shlex
import sys

import pytest

from envdoctor.targets.commands import parse_command
from envdoctor.util.errors import InputError
from tests.environments import write_files


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    bin = os.path.abspath("my env/bin")
    scripts = {
        "my env/bin/torchrun": f"#!/bin/sh\n'''exec' '{bin}/python' \"$0\" \"$@\"\n' '''\n",
        "my env/bin/pytest": "#!/usr/bin/env python\n",
        "train.py": "#!/usr/bin/env -S python -u\n",
        "job.sh": "#!/bin/sh\n",
    }
    write_files(".", scripts)
    for name in scripts:
        os.chmod(name, 0o755)
    os.symlink(sys.executable, f"{bin}/python")
    monkeypatch.setenv("PATH", f"{bin}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("line", "program"),
    [
        ("python -u -X dev train.py --lr 1", "train.py"),
        ("python -um package.train", "python -m package.train"),
        ("python -c pass train.py", None),
        ("env -u A B=1 timeout -k 5 9 nice -n 3 python train.py", "train.py"),
        ("srun --gpus=8 -N 2 python train.py", "train.py"),
        ("srun torchrun --nproc-per-node 8 train.py", "train.py"),
        ("torchrun -m package.train", "package.train"),
        ("python -m torch.distributed.run --standalone train.py", "train.py"),
        ("bash -c 'SEED=1 python train.py'", "train.py"),
        ("env -C sub python train.py", "sub/train.py"),
        ("nohup ./train.py", "train.py"),
        ("pytest train.py", None),
    ],
)
def test_the_python_and_the_program(line, program):
    command = parse_command(shlex.split(line))
    assert os.path.relpath(command.python) == "my env/bin/python"
    assert (command.program and os.path.normpath(command.program)) == program


@pytest.mark.parametrize("line", ["./job.sh", "sh job.sh", "bash -c '. other/bin/activate && python train.py'"])
def test_a_shell_script_does_not_tell(line):
    assert parse_command(shlex.split(line)).python is None


def test_env_changes_the_variables_and_the_search(monkeypatch):
    monkeypatch.setenv("GONE", "1")
    folder = os.path.dirname(sys.executable)
    command = parse_command(["env", "--unset=GONE", f"PATH={folder}", "A=b=c", "python"])
    assert (command.python, command.variables["A"], "GONE" in command.variables) == (f"{folder}/python", "b=c", False)


@pytest.mark.parametrize(
    "line", ["timeout 9 uv run python train.py", "ssh node python train.py", "docker run x python"]
)
def test_another_tools_choice_is_refused(line):
    with pytest.raises(InputError, match="chooses the environment"):
        parse_command(shlex.split(line))
