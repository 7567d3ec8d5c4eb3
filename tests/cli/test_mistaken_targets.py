"""A target that cannot be examined never passes, and is answered with what was probably meant."""

import os

import pytest

from tests.environments import write_files


def refusal(doctor, *argv, **more):
    done = doctor(*argv, **more)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    return done.err


@pytest.mark.parametrize("part", ["pyvenv.cfg", "bin", "bin/activate", "site"])
def test_a_part_of_an_environment(doctor, env, part):
    assert f"give {env})" in refusal(doctor, "check", env.site if part == "site" else env.prefix / part)


def test_a_program(doctor):
    write_files(".", {"train.py": "import torch\n"})
    assert "--for" in refusal(doctor, "check", "train.py")


def test_the_name_of_a_conda_environment(doctor, tmp_path):
    write_files(tmp_path, {"envs/vision/conda-meta/history": ""})
    write_files(os.environ["HOME"], {".conda/environments.txt": f"/gone/vision\n{tmp_path}/envs/vision\n"})
    assert f"{tmp_path}/envs/vision)" in refusal(doctor, "check", "vision")
    assert refusal(doctor, "check", "speech").endswith("No such file or directory\n")


def test_a_misspelt_command(doctor):
    assert "did you mean 'check'" in refusal(doctor, "chek", "--for", "train.py")


def test_a_text_that_states_no_version(doctor):
    assert "holds no snapshot" in refusal(doctor, "check", "-", stdin="OS: Ubuntu 22.04\n")


def test_a_clean_listing_says_what_it_cannot_show(doctor):
    report = doctor("check", "-", "--format", "json", stdin="numpy==1.26.4\n").json()
    assert (report["findings"], [skip["check"] for skip in report["skipped"]]) == ([], ["files"])


def test_a_script_that_declares_its_dependencies_is_no_mistake(doctor):
    block = '# /// script\n# dependencies = [\n#   "pandas==1.5.3",\n#   "numpy==2.0.2",\n# ]\n# ///\n'
    write_files(".", {"train.py": block + "import pandas\n"})
    [finding] = doctor("check", "train.py", "--format", "json").json()["findings"]
    assert (finding["rule"], finding["location"]) == ("numpy-abi", {"path": "train.py", "line": 4})
