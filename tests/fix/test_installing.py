"""`check --install`, `check --resolve` and `fix --install`."""

import sys
from pathlib import Path

import pytest

from tests.environments import brief, needs_old_wheels
from tests.fix.local_index import contents


@pytest.fixture
def published(index):
    """trainer is old, and imports a name that arrays 2 has removed. plots needs arrays 2."""
    index.publish("arrays", "1.0", "flag = 1", years_ago=3)
    index.publish("arrays", "2.0")
    index.publish("trainer", "1.0", "from arrays import flag", years_ago=2, requires=["arrays"])
    index.publish("plots", "1.0", requires=["arrays"], years_ago=2)
    index.publish("plots", "2.0", requires=["arrays>=2"])


def test_check_shows_what_an_install_would_change_and_break(published, index, env, doctor):
    index.install(env, arrays="1.0", trainer="1.0")
    before = contents(env)
    done = doctor("check", env, "--install", "plots")
    assert done.status == 1
    assert "  arrays  1.0 → 2.0\n  plots   2.0 (new)\n" in done.out
    assert f"envdoctor fix {env} --install plots" in done.out
    assert "scratch" not in done.out
    assert contents(env) == before


def test_fix_installs_a_set_that_works(published, index, env, fix):
    index.install(env, arrays="1.0", trainer="1.0")
    result = fix("--install", "plots", "--yes")
    assert (result["status"], result["moved"]) == (0, {"plots": "1.0"})
    assert env.run("import plots, trainer").returncode == 0


def test_what_the_user_asked_for_is_not_given_up(published, index, env, fix):
    index.install(env, arrays="1.0", trainer="1.0")
    result = fix("--install", "plots==2.0", "--yes")
    assert (result["status"], result["applied"]) == (1, False)


def test_an_old_repository_is_revived(published, env, fix):
    Path("requirements.txt").write_text("trainer==1.0\nplots\n")
    Path("train.py").write_text("import trainer, plots")
    result = fix("--install", "requirements.txt", "--yes", "--", "python", "train.py")
    assert (result["status"], result["moved"]) == (0, {"arrays": "1.0", "plots": "1.0", "trainer": "1.0"})


def test_resolve_checks_a_new_environment(published, doctor):
    Path("requirements.txt").write_text("trainer==1.0\n")
    report = doctor("check", "requirements.txt", "--resolve", "--python", sys.executable, "--format", "json").json()
    assert [change["to"] for change in report["changes"]] == ["2.0", "1.0"]
    assert [set(finding[1:]) for finding in brief(report["findings"])] == [{"error", "trainer", "arrays"}]
    assert "scratch" not in str(report)


def test_resolve_names_the_pythons_that_have_a_wheel(index, doctor):
    for python in ("cp37", "cp38"):
        index.publish("arrays", "1.0", tag=f"{python}-none-any")
    index.publish("arrays", "1.0", sdist=True)
    Path("requirements.txt").write_text("arrays==1.0\n")
    done = doctor("check", "requirements.txt", "--resolve", "--python", sys.executable)
    assert done.status == 1
    assert "it has wheels for Python 3.7 and 3.8" in " ".join(done.out.split())


def test_a_conflict_is_reported_in_the_resolvers_words(published, fix):
    result = fix("--install", "plots==2.0", "--install", "arrays<2", "--yes")
    assert (result["status"], result["moved"]) == (1, {})
    assert "arrays>=2" in result["remaining"][0]["evidence"][0]


@needs_old_wheels
def test_the_build_of_torch_fits_the_driver(index, fix):
    """The default index's torch is built for CUDA 13 since 2.11, and driver 535 runs CUDA 12."""
    for version in ("2.5.1", "2.11.0"):
        index.publish("torch", version)
    assert fix("--install", "torch", "--driver", "535", "--gpu", "A100")["moved"] == {"torch": "2.5.1"}


def test_a_vendors_torch_is_not_replaced_for_an_install(index, env, fix):
    index.publish("torch", "2.5.1")
    index.publish("server", "1.0", requires=["torch==2.5.1"])
    env.install("torch", "2.5.0a0+e000cf0ad9.nv24.10", {"torch/__init__.py": ""})
    result = fix("--install", "server", "--driver", "535", "--gpu", "A100", "--yes")
    assert (result["status"], result["moved"]) == (1, {})


@pytest.mark.parametrize("word", ["requirments.txt", "--pre", "two words"])
def test_what_is_no_requirement_never_reaches_the_index(index, env, doctor, word):
    assert doctor("fix", env, f"--install={word}", "--yes").status == 2
    assert index.requests == []
