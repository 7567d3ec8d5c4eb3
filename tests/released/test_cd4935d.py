"""Files as commit cd4935d wrote or read them. They are never regenerated."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from envdoctor.util.folders import state_folder

RELEASE = Path(__file__).parent / "cd4935d"


def lay_out(name, env):
    """Copies a sample into the environment, whose Python may be another."""
    for path in (RELEASE / name).rglob("*"):
        target = env.prefix / str(path.relative_to(RELEASE / name)).replace("python3.11", env.site.parent.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            target.symlink_to(os.readlink(env.python))
        elif path.name == "pyvenv.cfg":
            target.write_text((env.prefix / "pyvenv.cfg").read_text())
        elif path.is_file():
            target.write_text(path.read_text().replace("python3.11", env.site.parent.name))


@pytest.mark.parametrize("name", ["fixed", "killed"])
def test_a_journal_undoes(doctor, env, name):
    lay_out(name, env)
    assert env.run("from liba import old").returncode == 0
    done = doctor("fix", env, "--undo", "--yes", "--format", "json")
    assert (done.status, done.json()["changes"]) == (0, [{"package": "liba", "from": "1.0", "to": "2.0"}])
    assert env.run("from liba import new").returncode == 0
    assert sorted(path.name for path in env.site.iterdir()) == ["liba", "liba-2.0.dist-info"]


def test_a_remembered_environment_tells_what_changed(doctor, env):
    env.install("liba", "2.0", {"liba.py": ""})
    record = json.loads((RELEASE / "last-good.json").read_text())
    record["states"][0]["python"] = doctor("snapshot", env).json()["interpreter"]["tag"]
    file = Path(state_folder(), "last-good", hashlib.sha256(bytes(env.prefix.resolve())).hexdigest()[:32] + ".json")
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(record))
    [since] = doctor("snapshot", env).json()["changes"]
    assert (since["date"], list(since["packages"][0].values())) == ("2027-01-01", ["liba", "1.0", "2.0"])


@pytest.mark.parametrize(
    ("log", "verdict", "said"),
    [
        ("OSError: [Errno 116] Stale file handle: '/scratch/a'", "environment", "This node has lost /scratch."),
        ("RuntimeError: featurestore speaks protocol 2", "environment", "featurestore>=3"),
        ("RuntimeError: quota of the lab is used up", "not-environment", "The lab has no GPU hours left."),
    ],
)
def test_a_teams_signatures(doctor, log, verdict, said):
    done = doctor("explain", "-", "--rules", RELEASE / "rules", "--format", "json", stdin=log)
    assert (done.json()["verdict"], said in done.out) == (verdict, True)


def test_rule_ids_still_exist(doctor):
    current = {rule["id"] for rule in doctor("rules", "--format", "json").json()["rules"]}
    assert set((RELEASE / "rule-ids.txt").read_text().split()) <= current
