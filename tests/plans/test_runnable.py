"""A printed command can run, and helps."""

from dataclasses import replace

import pytest

from envdoctor.model.fixes import Fix, Install, Reinstall, Run, Upgrade
from envdoctor.model.install_log import InstallFailure
from envdoctor.model.log import LogFacts
from tests.plans.helpers import PIP, commands, conda, environment, pip, planned, with_project


def test_what_only_a_replaced_release_needed_is_not_kept():
    packages = pip("server", "2", "bindings", "cuda"), pip("bindings", "13", "cuda~=13.5"), pip("cuda", "13.5")
    assert commands(environment(*packages), Install("server", "<3")) == (f"{PIP} install 'server<3'",)
    assert "cuda~=13.5" in commands(environment(*packages, pip("app", "1", "bindings")), Install("server", "<3"))[0]


def test_the_package_that_others_have_outgrown_moves_before_they_do():
    snapshot = environment(pip("server", "2", "hub>=2", "models>=5"), pip("models", "4", "hub<1"), pip("hub", "0.9"))
    fix = Fix("Up.", (Install("hub", ">=2"),), (Fix("Down.", (Install("server", "<2"),)),))
    assert planned(snapshot, fix)[1] == (f"{PIP} install 'hub>=2,<3' 'models>=5,<6'",)


def test_a_fix_for_the_needs_of_a_release_that_goes_is_left_out_of_the_plan():
    snapshot = environment(pip("server", "2", "models>=5"), pip("models", "4"))
    fixes, plan = planned(snapshot, Fix("A.", (Install("models", ">=5"),)), Fix("B.", (Install("server", "<2"),)))
    assert ("models>=5" in fixes[0].commands[0], plan) == (True, (f"{PIP} install 'server<2'",))


def test_an_upgrade_that_may_not_exist_does_not_fail_the_other_fixes():
    snapshot = environment(pip("rare", "0.7"), pip("other", "2"))
    plan = planned(snapshot, Fix("A.", (Upgrade("rare"),)), Fix("B.", (Install("other", "<2"),)))[1]
    assert plan == (f"{PIP} install --upgrade 'rare>=0.7' 'other<2'",)


@pytest.mark.parametrize(("name", "version"), [("torchvision", "0.20.1"), ("jaxlib", "0.4.30"), ("ops", "1.1.dev3")])
def test_no_rebuild_without_a_source_archive(name, version):
    assert commands(environment(pip(name, version)), Reinstall(name, rebuild=True)) == ()


def test_the_projects_install_is_not_printed_if_it_has_failed_or_must_fail():
    snapshot, plain = with_project(environment(), "rare==1.0"), (f"{PIP} install rare==1.0",)
    assert commands(snapshot, Install("rare")) == (f"{PIP} install -r /p/requirements.txt",)
    assert commands(replace(snapshot, log=LogFacts(install=InstallFailure("pip", 0))), Install("rare")) == plain
    assert commands(with_project(environment(), "rare==1.0", "numpy==1.16.0"), Install("rare"))[0].startswith(plain[0])


def test_no_command_holds_a_redacted_path():
    hidden = {"executable": "/data/<user>/env/bin/python", "prefix": "/data/<user>/env"}
    assert commands(environment(**hidden), Install("rare")) == ("python -m pip install rare",)
    snapshot = environment(conda("rare", "2"), kind="conda", manager="conda", **hidden)
    assert commands(snapshot, Install("rare", "<2")) == ("conda install -y -c conda-forge 'rare<2'",)
    assert commands(snapshot, Run(("rm", "/data/<user>/lock"))) == ()
