"""`check Dockerfile --resolve`."""

import sys

from tests.environments import brief, write_files


def test_the_dependencies_that_a_dockerfile_leaves_open_are_judged(index, doctor):
    index.publish("arrays", "2.0")
    index.publish("lightgbm", "4.5.0")
    index.publish("trainer", "1.0", "from arrays import flag", requires=["arrays", "lightgbm"])
    write_files(".", {"Dockerfile": "FROM python:3.11-slim\nRUN pip install trainer==1.0", "other.py": "import absent"})
    assert doctor("check", "Dockerfile").status == 0
    report = doctor("check", "Dockerfile", "--resolve", "--python", sys.executable, "--format", "json").json()
    assert [finding[0] for finding in brief(report["findings"])] == ["missing-name", "missing-library"]
