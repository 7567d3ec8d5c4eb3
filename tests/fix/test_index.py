import io
import os
import random
import zipfile
from datetime import date, timedelta

import pytest

from envdoctor.fix.resolve.index import Index, Unreachable
from envdoctor.fix.resolve.sources import Sources, read_sources
from envdoctor.fix.search.wheels import has_name
from tests.fix.local_index import wheel_bytes


def test_releases_come_in_order_of_version_with_their_days(index):
    index.publish("my-arrays", "1.10", years_ago=1)
    index.publish("my-arrays", "1.9", sdist=True)
    client = Index()
    old, new = client.releases("My_Arrays")
    assert (str(old.version), old.wheels) == ("1.9", ())
    assert (new.released, new.wheels[0].tags) == (date.today() - timedelta(365), ("py3-none-any",))
    assert client.releases("unknown") == ()


@pytest.mark.parametrize("ranges", [True, False])
def test_one_module_is_read_without_the_rest_of_the_wheel(index, ranges):
    noise = random.Random(0).randbytes(3_000_000)
    index.publish("big", "1.0", files={"big/a.so": noise, "big/__init__.py": "x = 1", "big/b.so": noise})
    index.ranges, client = ranges, Index()
    with client.open_wheel(client.releases("big")[0].wheels[0]) as wheel:
        assert wheel.read("big/__init__.py") == b"x = 1"
        sent = sum(size for _, size in index.requests)
        assert wheel.read("big/a.so") == noise
    assert sent < 1_000_000 if ranges else sent > 6_000_000


def test_html_pages_and_folders_of_wheels_are_read(tmp_path):
    (tmp_path / "simple/arrays").mkdir(parents=True)
    (tmp_path / "simple/arrays/index.html").write_text(
        '<a href="../../arrays-1.0%2Bcpu-py3-none-any.whl#sha256=00" data-requires-python="&gt;=3.9">x</a>'
        '<a href="arrays-0.9.tar.gz" data-yanked>x</a><a href="arrays-extra-3.0.tar.gz">x</a><a href="a.exe">x</a>'
    )
    (tmp_path / "arrays-2.0-py3-none-any.whl").write_bytes(wheel_bytes("arrays", "2.0", {"arrays.py": "y"}))
    client = Index(Sources((tmp_path / "simple").as_uri(), find_links=(str(tmp_path),)))
    yanked, local, linked = client.releases("arrays")
    assert (yanked.yanked, str(local.version), local.files[0].requires_python) == (True, "1.0+cpu", ">=3.9")
    with client.open_wheel(linked.wheels[0]) as wheel:
        assert wheel.read("arrays.py") == b"y"


def test_credentials_are_sent_and_never_shown(index):
    index.publish("arrays", "1.0")
    index.login = "me:p@ss"
    client = Index(Sources(index.url.replace("//", "//me:p%40ss@")))
    client.open_wheel(client.releases("arrays")[0].wheels[0]).close()
    with pytest.raises(Unreachable, match="401") as raised:
        Index(Sources(index.url.replace("//", "//me:wrong@"))).releases("arrays")
    assert "wrong" not in str(raised.value)


def test_pips_files_and_variables_take_precedence_as_in_pip(index, env, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    (tmp_path / "pip.conf").write_text(
        "[install]\nfind_links =\n  /a\n  /b\n[global]\nfind-links = /c\nindex-url = x\n"
    )
    (env.prefix / "pip.conf").write_text("[global]\ntrusted-host = mirror\nconstraint = limits.txt\n")
    sources = read_sources(str(env))
    assert (sources.index, sources.find_links) == (index.url, ("/a", "/b"))
    assert (sources.trusted_hosts, sources.constraints) == (("mirror",), ("limits.txt",))


def test_uvs_index_counts_where_uv_manages_the_environment(index, monkeypatch):
    assert read_sources(prefer_uv=True).index == index.url
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.url}/of-uv")
    assert read_sources(prefer_uv=True).index == f"{index.url}/of-uv"
    assert read_sources().index == index.url
    monkeypatch.delenv("PIP_INDEX_URL")
    assert read_sources().index == os.environ["UV_DEFAULT_INDEX"]


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("pkg.signal", "cwt", True),
        ("pkg.signal", "shared", True),
        ("pkg.signal", "windows", True),
        ("pkg.signal", "gaussian", False),
        ("pkg.fast", None, True),
        ("pkg.sig", None, False),
    ],
)
def test_a_name_is_found_through_star_imports(module, name, expected):
    files = {
        "pkg/signal/__init__.py": "from ._wavelets import *",
        "pkg/signal/_wavelets.py": "from ..common import *\nfrom . import *\ndef cwt(): ...",
        "pkg/signal/windows.py": "def gaussian(): ...",
        "pkg/common.py": "shared = 1",
        "pkg/fast.abi3.so": "",
    }
    assert has_name(zipfile.ZipFile(io.BytesIO(wheel_bytes("pkg", "1", files))), module, name) is expected
