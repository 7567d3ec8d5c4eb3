"""The verdict on a Dockerfile, against what buildah builds from it.

It needs what test_real_images.py needs, and apt. A debootstrap with Python stands in for debian:12-slim.
"""

import re

import pytest

from envdoctor.data.images import parts_brought_by
from tests.environments import write_files
from tests.targets.images.test_real_images import builder, run  # noqa: F401

pytestmark = pytest.mark.on_request

BASE = "FROM base\nENV PATH=/usr/bin:/usr/sbin\n"
BASE += "RUN printf '[install]\\nno-index=1\\nfind-links=/wheels' >/etc/pip.conf"
START = "FROM debian:12-slim AS start\nRUN python3 -m venv /v\nENV PATH=/v/bin:$PATH\n"
APT = "RUN apt-get update && apt-get install -y --no-install-recommends"
OPENCV = "RUN pip install opencv-python==4.10.0.84\n"
WHEELS = ("opencv-python==4.10.0.84", "numpy==2.0.2", "pandas==1.5.3", "scipy==1.10.1", "lightgbm==4.5.0")
# What follows START, and the module whose import tells whether the image works.
CASES = {
    "no-libgl": (OPENCV, "cv2"),
    "libgl-alone": (f"{OPENCV}{APT} libgl1", "cv2"),
    "libgl-and-glib": (f"{OPENCV}{APT} libgl1 libglib2.0-0", "cv2"),
    "no-libgomp": ("RUN pip install lightgbm==4.5.0", "lightgbm"),
    "libgomp-left-in-the-first-stage": (
        f"{APT} libgomp1 && pip install lightgbm==4.5.0\n"
        "FROM debian:12-slim\nCOPY --from=start /v /v\nENV PATH=/v/bin:$PATH",
        "lightgbm",
    ),
    "clash": ("COPY pins.txt .\nRUN pip install -r pins.txt", "pandas"),
    "a-later-step-moves-numpy": (
        "COPY pins.txt .\nRUN pip install -r pins.txt\nRUN pip install scipy==1.10.1",
        "pandas",
    ),
    "branch-not-taken": (
        'ARG NEW=0\nRUN pip install pandas==1.5.3 "numpy<2"; if [ $NEW = 1 ]; then pip install numpy==2.0.2; fi',
        "pandas",
    ),
}
PARTS = {
    "cc": r"gcc-\d+|clang-\d+",
    "c++": r"g\+\+-\d+|clang-\d+",
    "Python.h": r"libpython3\.\d+-dev",
    "libGL.so.1": "libgl1",
    "libglib-2.0.so.0": r"libglib2\.0-0",
    "libgomp.so.1": "libgomp1",
}


@pytest.fixture(scope="module")
def debian(builder):  # noqa: F811
    for requirement in WHEELS:
        builder.install(requirement)
    builder.build(BASE, "--tag=docker.io/library/debian:12-slim")
    return builder


@pytest.mark.parametrize("name", CASES)
def test_an_error_is_reported_if_and_only_if_the_image_fails(debian, doctor, name):
    text, module = CASES[name]
    write_files(".", {"Dockerfile": START + text, "pins.txt": "numpy==2.0.2\npandas==1.5.3\n"})
    proof = f"RUN python -Bc 'import {module}' && echo import-$((1)) || echo import-$((0))"
    works = "import-1" in debian.build(f"{START}{text}\n{proof}", context=".").stdout
    assert doctor("check", "Dockerfile").status == (0 if works else 1)


@pytest.mark.parametrize("recommends", [False, True])
@pytest.mark.parametrize(
    "packages",
    [
        "git git-lfs curl wget ca-certificates gnupg2 dirmngr unzip zip bzip2 xz-utils zstd nano less htop tmux "
        "screen sudo tini dumb-init gosu locales tzdata jq rsync procps psmisc net-tools iputils-ping iproute2 "
        "openssh-client zsh tree file vim lsb-release apt-utils apt-transport-https netcat-openbsd aria2 supervisor "
        "make ninja-build patchelf ccache autoconf automake python3-venv python3-distutils python3-setuptools "
        "python3-wheel python-is-python3 libsm6 libxext6 libxrender-dev libsndfile1-dev libpq-dev libssl-dev "
        "libffi-dev libjpeg-dev libpng-dev libbz2-dev liblzma-dev libsqlite3-dev libreadline-dev libaio-dev "
        "libnuma-dev libc6-dev zlib1g-dev numactl libmagic1 ",
        *("libgl-dev libgl1-mesa-dev", "libglib2.0-dev pkg-config software-properties-common", "libtool"),
        "sox libsox-dev poppler-utils tesseract-ocr espeak-ng libegl1 libosmesa6 openssh-server libportaudio2 libzbar0",
        *("libgl1", "libglib2.0-0", "gcc", "build-essential", "cmake", "python3-pip", "python3-dev", "ffmpeg"),
    ],
)
def test_apt_brings_no_part_that_the_table_leaves_out(tmp_path, packages, recommends):
    (tmp_path / "status").touch()
    option = "--install-recommends" if recommends else "--no-install-recommends"
    plan = run("apt-get", "-s", "-o", f"Dir::State::status={tmp_path}/status", option, "install", *packages.split())
    brought = {part for part, pattern in PARTS.items() if re.search(rf"^Inst ({pattern}) ", plan.stdout, re.MULTILINE)}
    assert brought <= {part for name in packages.split() for part in parts_brought_by(name, recommends=recommends)}
