import pytest

from envdoctor.model.packages import CondaRecord, Package, Resolution
from envdoctor.model.snapshot import Snapshot
from envdoctor.render.snapshot import render_requirements


def rendered(*packages, **fields):
    return render_requirements(Snapshot(packages=packages, **fields)).splitlines()


def for_pip(*packages, **fields):
    return [line.partition("  #")[0] for line in rendered(*packages, **fields) if not line.startswith("#")]


@pytest.mark.parametrize(
    ("package", "lines"),
    [
        (Package("six", "1.16.0"), ["six==1.16.0"]),
        (Package("six", constraint=">=1.10"), ["six>=1.10"]),
        (Package("six", "1.15.0", active=False), []),
        (Package("x", "1", url="git+https://example.org/x.git@ab12"), ["x @ git+https://example.org/x.git@ab12"]),
        (Package("x", "1", url="https://****@example.org/x.whl"), ["x @ https://example.org/x.whl"]),
        (
            Package("torch", "2.5.1+cu124"),
            ["--extra-index-url https://download.pytorch.org/whl/cu124", "torch==2.5.1+cu124"],
        ),
    ],
)
def test_what_pip_is_told(package, lines):
    assert for_pip(package) == lines


@pytest.mark.parametrize(
    "package",
    [
        Package("private", "1.0", url="file://~/src/private"),
        Package("private", "1.0", editable=True),
        Package("python-apt", "2.6.0", "system"),
        Package("--index-url=https://example.org", "1"),
        Package("x", "1\n--index-url https://example.org"),
        Package("x", "1 ; os_name == 'nt'"),
        Package("x", "1", url="https://example.org/${HF_TOKEN}/x.whl"),
        Package("x", "1", url="https://example.org/x.whl --no-binary :all:"),
        Package("x", "1", url="file:///x\\"),
    ],
)
def test_what_is_local_or_odd_is_only_a_comment(package):
    lines = rendered(package, Package("zope", "5"))
    assert package.name in lines[-2]
    assert not lines[-2].endswith("\\")
    assert for_pip(package, Package("zope", "5")) == ["zope==5"]


def test_conda_s_packages_keep_their_channel_and_build():
    package = Package("pytorch", "2.5.1", "conda", "torch", conda=CondaRecord("cpu_0", "conda-forge"))
    assert "# conda: conda-forge::pytorch=2.5.1=cpu_0" in rendered(package)
    assert for_pip(package) == []


def test_a_lock_file_s_resolutions_are_not_mixed():
    packages = Package("numpy", "1.26.4", applies=("old",)), Package("numpy", "2.1.0", applies=("new",))
    assert for_pip(*packages, resolutions=(Resolution("old"), Resolution("new"))) == ["numpy==1.26.4"]
