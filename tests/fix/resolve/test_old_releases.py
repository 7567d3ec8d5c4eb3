"""Installs that today's tools refuse: old metadata, old builds, and pins without a file for this Python."""

import json
from pathlib import Path

from tests.fix.local_index import package

INSTALL = ("--install", "requirements.txt", "--yes")


def test_metadata_that_uv_refuses_is_read_leniently(index, fix):
    index.publish("zones", "2020.1")
    index.publish("tables", "1.0", requires=["zones (>=2011k)"])
    Path("requirements.txt").write_text("tables==1.0\n")
    result = fix(*INSTALL)
    assert (result["status"], result["moved"]) == (0, {"tables": "1.0", "zones": "2020.1"})


def test_a_dependency_that_comes_only_as_source_is_built_and_not_avoided(index, tool, fix):
    index.publish("grammar", "4.9", sdist=True)
    index.publish("grammar", "4.11")
    index.publish("config", "1.0")
    index.publish("config", "2.0", requires=["grammar==4.9.*"])
    Path("requirements.txt").write_text("config\n")
    assert fix(*INSTALL)["moved"] == {"config": "2.0", "grammar": "4.9"}


def test_a_build_gets_the_projects_own_numpy_which_it_does_not_declare(index, tool, fix, env):
    for name, version in [("setuptools", "64.0"), ("numpy", "1.5"), ("numpy", "1.6")]:
        index.publish(name, version, f"version = '{version}'")
    backend = package("legacy", "ops") / "backend.py"
    backend.write_text(f"import numpy\nassert numpy.version == '1.5'\n{backend.read_text()}")
    Path("requirements.txt").write_text("numpy==1.5\n./legacy\n")
    result = fix(*INSTALL)
    assert (result["status"], result["moved"].keys()) == (0, {"numpy", "ops"})


def test_a_failed_build_is_called_that_and_a_name_in_its_output_is_not_fetched(index, fix):
    backend = package("legacy", "ops") / "backend.py"
    backend.write_text("print('ops.c:3:1: error: unknown type name')\nimport of_a_stranger")
    Path("requirements.txt").write_text("./legacy\n")
    (finding,) = fix(*INSTALL)["remaining"]
    assert (finding["rule"], "ops.c:3:1: error: unknown type name" in json.dumps(finding)) == ("build-failed", True)
    assert not any("stranger" in path for path, _ in index.requests)


def test_the_fewest_pins_move_by_the_least(index, fix):
    index.publish("arrays", "1.0", tag="cp27-none-any")
    for version in ("2.0", "2.0.1", "3.0"):
        index.publish("arrays", version)
    index.publish("plots", "1.0", requires=["arrays<2"])
    for version in ("1.1", "1.2"):
        index.publish("plots", version, requires=["arrays"])
        index.publish("tables", version, requires=["arrays"])
    Path("requirements.txt").write_text("arrays==1.0\nplots==1.0\ntables==1.1\n")
    assert fix(*INSTALL)["moved"] == {}
    assert fix(*INSTALL, "--move-pins")["moved"] == {"arrays": "2.0.1", "plots": "1.1", "tables": "1.1"}
