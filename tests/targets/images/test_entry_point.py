import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.parsers.shell import commands, expand
from envdoctor.util.errors import InputError
from tests.images import FOLDER, Link, conda, venv

PATH = "PATH=/usr/bin"
VENVS = {**venv("opt/venv"), **venv("app/.venv")}
CONDA = {
    **conda("opt/conda"),
    **conda("opt/conda/envs/ml"),
    "opt/conda/bin/conda": "#!/opt/conda/bin/python\n",
    "opt/conda/bin/activate": "",
    "opt/conda/envs/ml/etc/conda/activate.d/cuda.sh": "export LD_LIBRARY_PATH=$CONDA_PREFIX/lib\n",
    "opt/conda/envs/ml/conda-meta/state": '{"env_vars": {"KERAS_BACKEND": "jax"}}',
}


def started(image, script, files=VENVS, **settings):
    layer = {**files, "start.sh": f"#!/bin/bash\nset -euo pipefail\n{script}\n"}
    return image(layer, **{"Env": [PATH], "Entrypoint": ["/start.sh"], "Cmd": ["python3", "x.py"], **settings})


def doubts(machine):
    return [name for assumption in machine.image.assumptions for name in assumption.variables]


def test_env_chooses_the_python_and_the_others_are_named(image):
    machine = image(VENVS, Env=["PATH=/opt/venv/bin:/usr/bin", "A=b=c"], WorkingDir="/app/", User="app:staff")
    assert (machine.python, machine.project, machine.live) == ("/opt/venv/bin/python", "/app", False)
    assert (machine.variables["A"], machine.variables["HOME"]) == ("b=c", "/home/app")
    assert (machine.image.other_pythons, machine.image.assumptions) == (("/app/.venv/bin/python",), ())


def test_the_defaults_are_an_engines(image):
    machine = image()
    assert (machine.python, machine.project, machine.variables["HOME"]) == ("/usr/bin/python3", None, "/root")


@pytest.mark.parametrize("wanted", ["/opt/venv", "/opt/venv/bin/python", "../opt/venv"])
def test_the_python_option(image, wanted):
    assert image(VENVS, python=wanted, WorkingDir="/app").python == "/opt/venv/bin/python"


def test_a_python_that_cannot_be_chosen(image):
    with pytest.raises(InputError, match=r"names nothing in the image: it has /app/\.venv/bin/python and"):
        image(VENVS, python="/opt/other")
    with pytest.raises(InputError, match=r"cannot tell which Python.*--python"):
        image(VENVS, Env=["PATH=/nowhere"])


def test_a_venv_copied_without_its_base_is_the_one_examined(image):
    dead = {**venv("opt/venv"), "opt/venv/bin/python": Link("/usr/local/bin/python3.12")}
    assert image(dead, Env=["PATH=/opt/venv/bin:/usr/bin"]).python == "/opt/venv/bin/python"


def test_pyenv(image):
    files = {"pyenv/shims/python": "#!/bin/sh\n", "pyenv/version": "3.11.7\n", "pyenv/versions/3.11.7/bin/python": ""}
    assert image(files, Env=["PATH=/pyenv/shims"]).python == "/pyenv/versions/3.11.7/bin/python"


@pytest.mark.parametrize(
    "command",
    [
        ["/app/.venv/bin/python", "x.py"],
        ["/app/.venv/bin/serve"],
        ["tini", "-g", "--", "gosu", "app", "env", "PATH=/app/.venv/bin", "python"],
        ["/bin/sh", "-c", "cd /app && . .venv/bin/activate && exec python x.py > log 2>&1"],
        ["/bin/sh", "-c", "cd /app; uv run --frozen serve"],
        ["/bin/sh", "-c", "/opt/venv/bin/python prepare.py; PATH=/app/.venv/bin serve"],
        ["/opt/nvidia/nvidia_entrypoint.sh", "/app/.venv/bin/python"],
    ],
)
def test_commands_that_can_be_followed(image, command):
    machine = image(VENVS, {"app/.venv/bin/serve": "#!/app/.venv/bin/python\n"}, Env=[PATH], Cmd=command)
    assert (machine.python, machine.image.assumptions) == ("/app/.venv/bin/python", ())


@pytest.mark.parametrize(
    "script",
    [
        'source /opt/conda/etc/profile.d/conda.sh\nconda activate ml\nexec "$@"',
        'eval "$(/opt/conda/bin/conda shell.bash hook)"\nconda activate /opt/conda/envs/ml\n"$@"',
        '. /opt/conda/bin/activate ml\nexec "$@"',
        'exec /opt/conda/bin/conda run --no-capture-output -n ml "$@"',
    ],
)
def test_conda_activation_with_its_hooks(image, script):
    machine = started(image, script, CONDA, Cmd=["python"])
    assert (machine.python, machine.image.assumptions) == ("/opt/conda/envs/ml/bin/python", ())
    assert machine.variables["LD_LIBRARY_PATH"] == "/opt/conda/envs/ml/lib"
    assert machine.variables["KERAS_BACKEND"] == "jax"


@pytest.mark.parametrize(
    "script",
    [
        "export V=/a:${V}",
        'A=/x; V="$A/lib${V:+:$V}"  # export V=no',
        "export V=${ABSENT:-/d} W=1",
        "export V='$A \"x\"'\\ y",
        "V+=:/b",
        "unset V",
        "unset V; V=private",
        "cat <<-'END' >/dev/null\n\texport V=no\n\tEND\nexport V=yes",
        'echo "a; export V=no" $(echo "x)"; echo y) >/dev/null\nexport \\\n V=1',
        'if [ -n "$A" ]; then echo; fi\ncase x in a) ;; (b) ;; esac\nexport V=2',
        "f() { :; }\nfunction g { :; }\nexport V=3",
        "V=once true",
        "export V=~/lib",
    ],
)
def test_variables_end_up_as_in_a_real_shell(image, script):
    real = subprocess.run(
        ["bash", "-c", f"{script}\nprintenv V >&2"],
        env={"V": "/old", "HOME": "/root", "PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        check=False,
    )
    machine = started(image, f'{script}\nexec "$@"'.replace("V", "PYTHONPATH"), Env=[PATH, "PYTHONPATH=/old"])
    assert machine.variables.get("PYTHONPATH", "") == real.stderr.removesuffix("\n")
    assert doubts(machine) == []


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("export LD_LIBRARY_PATH=$(find-libs)/lib:/known", ["LD_LIBRARY_PATH"]),
        ("if test -d /x; then export LD_LIBRARY_PATH=/known; fi", ["LD_LIBRARY_PATH"]),
        ("[ -d /x ] && export PYTHONPATH=/x", ["PYTHONPATH"]),
        ("[ -f /app/.env ] && . /app/.env", []),
        ("export STAMP=$(date)", []),
        ('eval "$(setup)"', ["PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"]),
        ("export $(cat .env)\n. /opt/venv/bin/activate", ["LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"]),
        (". /mounted/later.sh", ["PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"]),
        (". /start.sh; . /start.sh", ["PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"]),
    ],
)
def test_what_cannot_be_followed_is_in_doubt(image, script, expected):
    machine = started(image, f'{script}\nexec "$@"', Env=["PATH=/app/.venv/bin"], Cmd=["python"])
    assert doubts(machine) == expected
    assert all("/start.sh" in assumption.statement for assumption in machine.image.assumptions)
    assert machine.variables.get("LD_LIBRARY_PATH") == ("/known" if "/known" in script else None)


def test_behind_an_opaque_entry_point_the_one_environment_with_packages_is_examined(image):
    machine = started(image, 'eval "$(setup)"\nexec "$@"', {**venv("opt/venv"), "app": FOLDER})
    assert machine.python == "/opt/venv/bin/python"
    assert machine.image.assumptions[0].statement == "the entry point /start.sh runs /opt/venv/bin/python"
    assert "PATH" not in doubts(machine)


@given(st.text("$(){}'\"`\\<>&|;#:-+=~*@ \nA1", max_size=40))
def test_any_text_is_read_to_its_end(script):
    for command in commands(script):
        assert command.words
        assert all(word in script for word in command.words)
        for word in command.words:
            expand(word, {"A": "a"}, ["sh", "x"])
