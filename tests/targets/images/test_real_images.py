"""Real Dockerfiles on a real Debian base, built with buildah. Needs root, buildah, debootstrap and gcc.

ENVDOCTOR_IMAGES names a folder in which the base, the wheels and the torch archive are kept between runs.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.on_request

CHECKOUT = Path(__file__).parents[3]
FORMATS = ("docker-archive", "oci-archive")
GATE = "RUN --mount=type=bind,source=envdoctor.pyz,target=/tmp/envdoctor.pyz python -IB /tmp/envdoctor.pyz check"
BASE = """
FROM scratch
COPY rootfs /
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin
WORKDIR /app
"""
# What each image adds, and the finding that it must get. Each also proves its verdict by a real import.
CASES = {
    "desktop": ("FROM base\n{opencv}\nRUN ! python -Bc 'import cv2'", "missing-library"),
    "headless": ("FROM base\n{headless}\nRUN python -Bc 'import cv2'", None),
    "deleted": ("FROM headless\nRUN rm /usr/lib/*/libstdc++.so.6*\nRUN ! python -Bc 'import cv2'", "missing-library"),
    "hidden": (
        "FROM headless\nCOPY old /opt/old\nENV LD_LIBRARY_PATH=/opt/old\nRUN ! python -Bc 'import cv2'",
        "hidden-library",
    ),
}


def run(*argv, check=True):
    variables = {**os.environ, "BUILDAH_ISOLATION": "chroot"}
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, env=variables, check=False)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


class Builder:
    def __init__(self, kept, work):
        self.kept, self.work, self.context = kept, work, work / "context"
        self.context.mkdir()
        self._buildah = ["buildah", "--storage-driver=vfs", f"--root={work}/store", f"--runroot={work}/run"]

    def buildah(self, *argv, check=True):
        return run(*self._buildah, *argv, check=check)

    def build(self, dockerfile, *options, context=None, check=True):
        (self.work / "Dockerfile").write_text(dockerfile)
        wheels = f"--volume={self.kept}/wheels:/wheels:ro"
        options = ("--pull-never", "--no-cache", "--force-rm", wheels, f"--file={self.work}/Dockerfile", *options)
        return self.buildah("build", *options, context or self.context, check=check)

    def install(self, requirement):
        """A Dockerfile line. The wheels are fetched out here, where pip has the user's settings."""
        pip = Path(sys.base_prefix, "bin", "python3"), "-m", "pip"
        tags = ("--python-version=3.11", "--only-binary=:all:")  # Debian 12's Python
        run(*pip, "download", *tags, f"--dest={self.kept}/wheels", requirement)
        return f"RUN pip install -q --no-cache-dir --no-compile --no-index -f /wheels '{requirement}'"


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    work = tmp_path_factory.mktemp("images")
    kept = Path(os.environ.get("ENVDOCTOR_IMAGES", work))
    (kept / "wheels").mkdir(parents=True, exist_ok=True)
    if not (kept / "rootfs").exists():
        run("debootstrap", "--variant=minbase", "--include=python3,python3-venv", "bookworm", kept / "rootfs")
    builder = Builder(kept, work)
    run(sys.executable, CHECKOUT / "tools" / "build_pyz.py", builder.context / "envdoctor.pyz")
    builder.build(BASE, "--tag=base", context=kept)
    yield builder
    builder.buildah("rm", "--all")
    builder.buildah("rmi", "--all", "--force")


@pytest.fixture(scope="module")
def images(builder):
    old = builder.context / "old"
    old.mkdir()
    (old / "old.c").write_text("void only_this(void) {}\n")
    (old / "old.map").write_text("GLIBCXX_3.4 { global: only_this; };\n")
    flags = ("-shared", "-fPIC", "-Wl,-soname,libstdc++.so.6", f"-Wl,--version-script={old}/old.map")
    run("gcc", *flags, "-o", old / "libstdc++.so.6", old / "old.c")
    lines = {"opencv": builder.install("opencv-python"), "headless": builder.install("opencv-python-headless")}
    for name, (dockerfile, _) in CASES.items():
        builder.build(dockerfile.format(**lines), f"--tag={name}")
    return builder


def errors(report):
    return [(f["rule"], f["subjects"]) for f in report["findings"] if f["severity"] != "note"]


@pytest.mark.parametrize("name", CASES)
def test_the_gate_and_both_archives_agree(images, doctor, name, tmp_path):
    rule = CASES[name][1]
    gate = images.build(f"FROM {name}\n{GATE} --format json", check=False)
    assert (gate.returncode != 0) == bool(rule), gate.stdout + gate.stderr
    inside = json.JSONDecoder().raw_decode(gate.stdout, gate.stdout.index("{"))[0]
    assert {found for found, _ in errors(inside)} == ({rule} if rule else set())
    for form in FORMATS:
        archive = tmp_path / f"{form}.tar"
        images.buildah("push", name, f"{form}:{archive}")
        outside = doctor("check", archive, "--format", "json")
        archive.unlink()
        assert outside.status == bool(rule)
        assert errors(outside.json()) == errors(inside)


def test_a_fix_from_outside_is_a_dockerfile_line_that_cures(images, doctor, tmp_path):
    images.buildah("push", "hidden", f"docker-archive:{tmp_path}/hidden.tar")
    [finding] = doctor("check", tmp_path / "hidden.tar", "--format", "json").json()["findings"]
    (tmp_path / "hidden.tar").unlink()
    images.build("\n".join(["FROM hidden", *finding["fix"]["commands"], "RUN python -c 'import cv2'", GATE]))


def test_the_gate_leaves_nothing_in_the_image(images):
    listing = "RUN find / -xdev -type f -newer /stamp ! -path '/etc/*' ! -path '/run/*' -printf 'left: %p %s\\n'"

    def left_by(step):
        built = images.build(f"FROM headless\nRUN touch /stamp\n{step}\n{listing}")
        return [line for line in built.stdout.splitlines() if line.startswith("left: ")]

    mount_alone = left_by(GATE.partition(" python ")[0] + " true")
    assert mount_alone in ([], ["left: /tmp/envdoctor.pyz 0"])  # buildah 1.28 keeps its empty mount point
    assert left_by(GATE) == mount_alone


def test_cuda_13_torch_needs_driver_580(builder, doctor):
    archive = builder.kept / "torch.docker.tar"
    if not archive.exists():
        steps = (
            builder.install("torch==2.14.1"),
            builder.install("numpy"),
            f"{GATE} --driver 535 --gpu A100; test $? = 1",
            f"{GATE} --driver 580 --gpu A100",
        )
        builder.build("\n".join(["FROM base", *steps]), f"--tag=docker-archive:{archive}")
    old = doctor("check", archive, "--driver", "535", "--gpu", "A100", "--format", "json")
    assert (old.status, [rule for rule, _ in errors(old.json())]) == (1, ["driver-too-old"])
    new = doctor("check", archive, "--driver", "580", "--gpu", "A100", "--format", "json")
    assert (new.status, errors(new.json())) == (0, [])
