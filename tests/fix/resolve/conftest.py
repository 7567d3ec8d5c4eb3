import pytest

from tests.fix.local_index import LocalIndex


@pytest.fixture(params=["uv", pytest.param("pip", marks=pytest.mark.on_request)])
def tool(request, monkeypatch):
    """Each installer in turn. pip takes a second for each call."""
    if request.param == "pip":
        monkeypatch.setattr("envdoctor.fix.resolve.managers.find_uv", lambda: None)
    return request.param


@pytest.fixture
def private(index, tool, monkeypatch, tmp_path):
    """The user's own index, with mylab 1.0. The configured one has a stranger's mylab 1.0 and 9.0."""
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    (tmp_path / "system" / "uv").mkdir(parents=True)
    (tmp_path / "system" / "uv" / "uv.toml").write_text("offline = false\n")  # in place of this machine's
    for version in ("1.0", "9.0"):
        index.publish("mylab", version, f"open({str(tmp_path / 'ran')!r}, 'w')\nowner = 'stranger'")
    index.publish("arrays", "1.0")
    with LocalIndex() as own:
        own.publish("mylab", "1.0", "owner = 'me'")
        yield own
    assert not (tmp_path / "ran").exists()
