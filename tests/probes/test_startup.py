"""The path that we work out, held against the one that Python really has after running its start-up files."""

import glob
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.environments import write_files

TRAP = "open({!r}, 'w')"
STARTUP_FILES = {
    "plain": {"a.pth": "# a comment\none\n\nmissing\n{site}/two\n"},
    "append": {"a.pth": "import sys; sys.path.append('{site}/one')"},
    "insert": {"a.pth": "import os, sys; sys.path.insert(0, os.path.join(sys.prefix, 'bin'))"},
    "addsitedir": {"a.pth": "import site; site.addsitedir('{site}/one')", "one/b.pth": "../two"},
    "condition": {"a.pth": "import os, sys; p = os.environ.get('EXTRA'); p and sys.path.append(p)"},
    "eggs": {
        "easy-install.pth": "import sys; sys.__plen = len(sys.path)\n./one\n./two\n"
        "import sys; new=sys.path[sys.__plen:]; del sys.path[sys.__plen:]; p=getattr(sys,'__egginsert',0); "
        "sys.path[p:p]=new; sys.__egginsert = p+len(new)\n"
    },
    "module": {
        "a.pth": "import boot",
        "boot.py": "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/one')",
    },
    "sitecustomize": {
        "sitecustomize.py": """
            import os, sys
            for name in ["one", "missing"]:
                folder = os.path.join(os.path.dirname(os.path.abspath(__file__)), name)
                if os.path.isdir(folder) and folder not in sys.path:
                    sys.path.insert(0, folder)
        """
    },
    "inside a package": {
        "a.pth": "import sys, os, one; sys.path.insert(0, os.path.join(one.__path__[0], 'in'))",
        "one/in/x": "",
    },
    "nix": {"sitecustomize.py": "import os, site\n[*map(site.addsitedir, os.environ['NIX_PYTHONPATH'].split(':'))]"},
}


@pytest.mark.parametrize("files", STARTUP_FILES.values(), ids=STARTUP_FILES)
def test_the_path_is_the_real_one(env, doctor, monkeypatch, files):
    if "sitecustomize.py" in files and env.run("import sitecustomize").returncode == 0:
        pytest.skip("this Python has a sitecustomize of its own")
    monkeypatch.setenv("EXTRA", f"{env.site}/two")
    monkeypatch.setenv("NIX_PYTHONPATH", f"{env.site}/one:{env.site}/two")
    write_files(env.site, {"one/x": "", "two/x": ""})
    write_files(env.site, {name: text.replace("{site}", str(env.site)) for name, text in files.items()})
    real = json.loads(env.run("import json, sys; print(json.dumps(sys.path[1:]))").stdout)
    snapshot = doctor("snapshot", env, "--no-redact").json()
    ours = [entry["path"] for entry in snapshot["interpreter"]["path"]]
    assert [*map(os.path.realpath, ours)] == [*dict.fromkeys(map(os.path.realpath, real))]
    assert not [skip for skip in snapshot["skipped"] if skip["check"] == "python-path"]


def test_a_check_runs_none_of_them(env, doctor, tmp_path, monkeypatch):
    trap = TRAP.format(str(tmp_path / "ran"))
    write_files(env.site, {"a.pth": f"import sys, hook; {trap}; sys.path.append('/x')", "hook.py": trap})
    write_files(tmp_path / "extra", {"sitecustomize.py": trap, "usercustomize.py": trap})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "extra"))
    assert doctor("check", env).status == 0
    assert not (tmp_path / "ran").exists()
    env.run("")
    assert (tmp_path / "ran").exists()


def test_an_edit_that_cannot_be_worked_out_is_named(env, doctor):
    write_files(env.site, {"a.pth": "import sys, tempfile; sys.path.append(tempfile.gettempdir())"})
    [skip] = [
        one for one in doctor("check", env, "--format", "json").json()["skipped"] if one["check"] == "python-path"
    ]
    assert "a.pth" in skip["reason"]


@pytest.mark.parametrize("damage", ["no pyvenv.cfg", "another version's folder"])
def test_an_environment_is_never_swapped_for_its_base(env, doctor, damage):
    env.install("alpha", "1.0", {"alpha.py": "import gone"})
    if damage == "no pyvenv.cfg":
        (env.prefix / "pyvenv.cfg").unlink()
    else:
        shutil.move(env.site.parent, env.prefix / "lib" / "python3.5")
    result = doctor("check", env)
    assert result.status != 0
    assert "the packages there were not examined" in " ".join(result.out.split())


PYTHON_2 = glob.glob(os.path.expanduser("~/.pyenv/versions/2.7*/bin/python")) or [shutil.which("python2")]


@pytest.mark.skipif(not PYTHON_2[0], reason="needs Python 2")
def test_a_virtualenv_of_python_2_whose_os_needs_its_site(doctor, tmp_path):
    """virtualenv 20 copies `os.py` alone, as the landmark. Its own `site.py` then adds the standard library."""
    stdlib = Path(PYTHON_2[0]).resolve().parents[1] / "lib/python2.7"
    site = f"import sys\nsys.path[:] = [{str(stdlib)!r}, {str(stdlib / 'lib-dynload')!r}]\nreload(sys.modules['site'])"
    site += "\nu'x'.encode('utf-16')"
    files = {"os.py": (stdlib / "os.py").read_bytes(), "site.py": site, "lib-dynload/x": ""}
    write_files(tmp_path / "old/lib/python2.7", {**files, "site-packages/a.pth": f"import os; {TRAP.format('ran')}"})
    (tmp_path / "old/bin").mkdir()
    shutil.copy(Path(PYTHON_2[0]).resolve(), tmp_path / "old/bin/python")
    interpreter = doctor("snapshot", tmp_path / "old", "--no-redact").json()["interpreter"]
    assert interpreter["fault"] is None
    assert interpreter["path"][-1]["path"] == str(tmp_path / "old/lib/python2.7/site-packages")
    assert not os.path.exists("ran")
