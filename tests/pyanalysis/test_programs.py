"""`check --for`: scripts, notebooks, folders and commands."""

import json
import subprocess

import pytest

from tests.environments import brief, write_files

BROKEN = [("missing-name", "error", "front", "core")]


@pytest.fixture
def env(env):
    env.install("core", "2.0", {"core.py": "new = 1"})
    env.install("front", "1.0", {"front.py": "from core import old"})
    return env


def fails(env, *argv):
    return subprocess.run([env.python, "-B", *argv], capture_output=True, check=False).returncode != 0


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


def skips(result):
    return " ".join(item["reason"] for item in result.json()["skipped"])


GUARDS = {
    "the exception that is raised": "try:\n    import typed\nexcept AttributeError:\n    pass",
    "another exception": "try:\n    import typed\nexcept ImportError:\n    pass",
    "raised again": "try:\n    from os.path import join\n    import typed\nexcept KeyError:\n    raise",
    "after a compiled name": "try:\n    from math import pi\n    import typed\nexcept ImportError:\n    pass",
    "after an import that fails": "try:\n    import absent\n    import typed\nexcept ImportError:\n    pass",
    "a class of its own": "class MyError(Exception): pass\ntry:\n    import typed\nexcept MyError:\n    pass",
    "an interrupt": "try:\n    input\n    import typed\nexcept KeyboardInterrupt:\n    pass",
    "suppressed": "from contextlib import suppress\nwith suppress(AttributeError):\n    import typed",
    "not suppressed": "from contextlib import suppress\nwith suppress(ImportError):\n    import typed",
}


def test_a_handler_guards_only_what_it_names(env, doctor):
    env.install("typed", "1.0", {"typed.py": "import core\nX = core.old"})
    scripts = {f"{name}.py": script for name, script in GUARDS.items()}
    write_files(".", scripts)
    faults = doctor("snapshot", env).json()["imports"]["faults"]
    predicted = {root["module"] for fault in faults for root in fault["roots"] if root["role"] == "script"}
    assert predicted == {name for name in scripts if fails(env, name)}
    assert len(predicted) == 6


def test_it_finds_what_a_plain_check_finds(env, check):
    env.install("setuptools", "84.0.0", {"setuptools/__init__.py": ""})
    env.install("second", "1.0", {"second.py": "import pkg_resources"})
    env.install("third", "1.0", {"third.py": "import collections\ncollections.Mapping"})
    env.install("fourth", "1.0", {"fourth.py": "import absent"}, requires=["absent"])
    plain = sorted(brief(check()))
    write_files(
        ".",
        {
            "app/train.py": "import front, helper\ndef f():\n    import fourth",
            "app/helper.py": "import second\nimport third",
        },
    )
    assert sorted(brief(check("--for", "app/train.py"))) == plain
    assert len(plain) == 4


def test_a_failing_package_that_another_may_import_is_an_error(env, check):
    env.install("front", "1.0", {"front.py": "import pkg_resources"})
    for source, severity in (("", "warning"), ("import os\nif os.environ.get('A'):\n    import front", "error")):
        env.install("user", "1.0", {"user.py": source}, requires=["front"])
        assert [finding["severity"] for finding in check()] == [severity]


PATH_EDITS = [
    "sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))",
    "sys.path.insert(0, str(Path(__file__).resolve().parents[1]))",
    "sys.path += [os.path.join(os.path.dirname(__file__), '..')]",
    "ROOT = Path(__file__).parent.parent\nif str(ROOT) not in sys.path:\n    sys.path.append(f'{ROOT}')",
    "sys.path.append('.')",
]


@pytest.mark.parametrize("edit", PATH_EDITS)
def test_a_folder_that_is_added_to_the_path_is_followed(env, check, edit):
    start = f"import os, sys\nfrom pathlib import Path\n{edit}\n"
    write_files(
        ".",
        {
            "lib.py": "",
            "bad.py": "import front",
            "run/a.py": f"{start}import lib",
            "run/b.py": f"{start}import bad, absent",
        },
    )
    assert (fails(env, "run/a.py"), check("--for", "run/a.py")) == (False, [])
    assert brief(check("--for", "run/b.py")) == [*BROKEN, ("missing-module", "error", "absent", "project")]


def test_an_unknown_folder_on_the_path_is_a_skip(env, doctor):
    write_files(".", {"train.py": "import os, sys\nsys.path.append(os.environ['LIB'])\nimport elsewhere"})
    result = doctor("check", env, "--for", "train.py", "--format", "json")
    assert result.status == 0
    assert "elsewhere is not installed, but may be in the folder" in skips(result)


def test_a_folder_is_its_tests_and_scripts(env, check):
    files = {
        "pkg/__init__.py": "",
        "pkg/unused.py": "import front",
        "tests/__init__.py": "",
        "tests/test_a.py": "import pkg\nfrom . import helper\nif __name__ == '__main__':\n    import absent",
        "tests/helper.py": "",
        "demos/a/run.py": "from utils import a\nif __name__ == '__main__':\n    pass",
        "demos/a/utils.py": "a = 1",
        "demos/b/run.py": "from utils import b\nif __name__ == '__main__':\n    pass",
        "demos/b/utils.py": "b = 1",
        "demos/tools/logging.py": "import logging\nlogging.getLogger",
        "other/pyvenv.cfg": "",
        "other/bad.py": "import front",
    }
    write_files(".", files)
    assert check("--for", ".") == []
    for name in ("tests/helper.py", "demos/b/utils.py", "new-demos/plot.py", "top.ipynb"):
        write_files(".", {name: notebook("import front") if name.endswith("nb") else "b = 1\nimport front"})
        assert brief(check("--for", ".")) == BROKEN, name
        write_files(".", {name: notebook() if name.endswith("nb") else "b = 1"})


def test_a_console_script(env, check):
    entry = "[console_scripts]\nmy-tool = tool.cli:main\n"
    env.install(
        "tool",
        "1.0",
        {"tool/__init__.py": "", "tool/cli.py": "import front", "tool-1.0.dist-info/entry_points.txt": entry},
    )
    [finding] = check("--for", "my-tool")
    assert finding["message"].startswith("my-tool will fail")


def test_a_command_goes_before_the_module_of_its_name(env, doctor):
    entry = "[console_scripts]\ntool = tool.cli:main\n"
    files = {"tool/__init__.py": "", "tool/cli.py": "def main():\n    import front"}
    env.install("tool", "1.0", {**files, "tool-1.0.dist-info/entry_points.txt": entry})
    command, module = (doctor("check", env, "--for", name) for name in ("tool", "python -m tool"))
    assert (command.status, module.status) == (1, 0)
    assert "for the command tool" in " ".join(command.out.split())
    assert "for the module tool" in " ".join(module.out.split())


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("typo.py", "if x\n", 1, "invalid syntax"),
        ("wide.py", "import core".encode("utf-16"), 1, "wide.py will fail"),
        ("job", "#!/usr/bin/env bash\nls\n", 2, "shell script"),
        ("big.py", b"#" * (16 << 20), 2, "larger than 16 MB"),
        ("scratch.ipynb", notebook("import core", "def broken("), 2, "cell 2"),
        ("r.ipynb", '{"metadata": {"kernelspec": {"language": "R"}}, "cells": []}', 2, "runs R"),
        ("late.IPYNB", notebook("x = 1", "%pwd\nfrom core import old"), 1, "cell 2, line 2"),
        ("colab.ipynb", notebook("!pip install scikit-learn", "import sklearn"), 0, "the notebook installs it"),
        ("data/readme.txt", "", 2, "no such"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_nothing_passes_unexamined(env, doctor, name, content, status, words):
    write_files(".", {name: content})
    result = doctor("check", env, "--for", name.partition("/")[0])
    assert result.status == status
    assert words in " ".join((result.out + result.err).split())


def test_limits_are_skips(env, doctor, monkeypatch):
    monkeypatch.setattr("envdoctor.probes.imports.roots.MAX_SCRIPTS", 1)
    monkeypatch.setattr("envdoctor.probes.imports.roots.MAX_SUBFOLDERS", 1)
    monkeypatch.setattr("envdoctor.pyanalysis.evaluator.interpreter.MAX_STEPS", 4000)
    env.install("huge", "1.0", {"huge.py": b"#" * (16 << 20)})
    write_files(".", {"a.py": "x = 1\n" * 5000, "second.py": "", "one/__init__.py": "", "two/__init__.py": ""})
    reasons = skips(doctor("check", env, "--format", "json"))
    assert all(name in reasons for name in ("a.py", "second.py", "not two", "huge.py"))
