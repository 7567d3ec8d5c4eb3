"""Packages come from where the user's own installer would take them, and never from a namesake."""

import hashlib
import json
from pathlib import Path

import pytest

from envdoctor.api.examine import Request, examine
from envdoctor.data.frameworks import torch_family
from envdoctor.fix.resolve.managers import Managers
from envdoctor.fix.resolve.moves import Impossible
from envdoctor.fix.resolve.wanted import Wanted
from envdoctor.plans.moves import Move
from tests.fix.local_index import contents, package, wheel_bytes

RUN = ("--", "python", "train.py")
PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["mylab", "arrays"]\n'


def write(**files):
    for name, text in files.items():
        Path(name.replace("_", ".")).write_text(text)


def owner(env):
    return env.run("import mylab; print(mylab.owner)").stdout.strip()


def digest(served, name="mylab-1.0-py3-none-any.whl"):
    return hashlib.sha256(served.files[name]).hexdigest()


def uv_index(served, *more):
    return "\n".join(["[[tool.uv.index]]", 'name = "own"', f'url = "{served.url}"', *more, ""])


def test_the_first_index_that_has_a_name_wins(private, fix, env):
    write(pyproject_toml=PROJECT + uv_index(private))
    assert fix("--install", "pyproject.toml", "--yes")["moved"] == {"mylab": "1.0", "arrays": "1.0"}
    assert owner(env) == "me"


def test_an_explicit_index_serves_its_packages_and_no_other(private, fix, env):
    private.publish("arrays", "5.0")
    source = '[tool.uv.sources]\nmylab = [{ index = "own", marker = "python_version >= \'3\'" }]\n'
    write(pyproject_toml=PROJECT + source + uv_index(private, "explicit = true"))
    result = fix("--install", "pyproject.toml", "--yes")
    assert (result["moved"], owner(env)) == ({"mylab": "1.0", "arrays": "1.0"}, "me")
    assert any(private.url in line and "mylab==1.0" in line and "arrays" not in line for line in result["commands"])


def test_a_package_keeps_its_index_when_another_brings_it_in(private, index, fix, env):
    index.publish("plots", "1.0", requires=["mylab"])
    write(
        pyproject_toml=PROJECT + '[tool.uv.sources]\nmylab = { index = "own" }\n' + uv_index(private, "explicit = true")
    )
    env.install("arrays", "1.0")
    assert fix("--install", "plots", "--yes", "--", "python", "-c", "import plots")["status"] == 0
    assert owner(env) == "me"


def test_a_plain_fix_moves_a_private_package_on_its_own_index(private, fix, env):
    private.publish("mylab", "2.0")
    private.install(env, mylab="2.0")
    source = '[tool.poetry.dependencies]\nmylab = { version = "*", source = "own" }\n'
    index = f'[[tool.poetry.source]]\nname = "own"\nurl = "{private.url}"\npriority = "explicit"\n'
    write(pyproject_toml=source + index, train_py="from mylab import owner")
    assert (fix("--yes", *RUN)["moved"], owner(env)) == ({"mylab": "1.0"}, "me")


def test_no_index_and_find_links_beside_the_file(private, index, fix, env):
    Path("sub/my wheels").mkdir(parents=True)
    Path("sub/my wheels/mylab-1.0-py3-none-any.whl").write_bytes(private.files["mylab-1.0-py3-none-any.whl"])
    Path("sub/requirements.txt").write_text('--no-index -f "my wheels"\nmylab\n')
    assert fix("--install", "sub/requirements.txt", "--yes")["status"] == 0
    assert (owner(env), index.requests) == ("me", [])


def test_the_last_index_line_counts_with_its_login_which_is_never_shown(private, index, doctor, env, monkeypatch):
    private.login = "me:s3cret"
    monkeypatch.setenv("TOKEN", "s3cret")
    write(requirements_txt=f"-i {index.url}\n-i {private.url.replace('//', '//me:${TOKEN}@')}\nmylab\n")
    done = doctor("fix", env, "--install", "requirements.txt", "--yes", "--format", "json")
    assert (done.status, owner(env)) == (0, "me")
    assert "s3cret" not in done.out + done.err + str(contents(env.prefix / ".envdoctor"))


def test_a_refused_login_is_not_taken_for_an_absent_package(private, doctor, env):
    private.login = "me:s3cret"
    write(requirements_txt=f"--extra-index-url {private.url}\nmylab\n")
    done = doctor("check", env, "--install", "requirements.txt")
    assert (done.status, "401" in done.err) == (2, True)


def test_a_login_by_the_name_of_an_index(private, tool, fix, env, monkeypatch):
    private.login = "me:s3cret"
    monkeypatch.setenv("UV_INDEX_OWN_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OWN_PASSWORD", "s3cret")
    write(pyproject_toml=PROJECT + uv_index(private))
    fix("--install", "pyproject.toml", "--yes")
    assert owner(env) == ("me" if tool == "uv" else "")


def test_a_flat_index_has_releases_too(private, fix, env, tmp_path):
    private.publish("mylab", "2.0")
    private.install(env, mylab="2.0")
    for name, data in private.files.items():
        (tmp_path / name).write_bytes(data)
    write(pyproject_toml=f'{PROJECT}[[tool.uv.index]]\nname = "own"\nurl = "{tmp_path}"\nformat = "flat"\n')
    write(train_py="from mylab import owner")
    assert (fix("--yes", *RUN)["moved"], owner(env)) == ({"mylab": "1.0"}, "me")


def test_a_namesake_with_the_same_version_is_not_the_installed_package(private, fix, env):
    private.install(env, mylab="1.0")
    write(train_py="from mylab import absent")
    result = fix("--yes", *RUN)
    assert (result["moved"], result["attempts"]) == ({}, 0)


def test_a_namesake_does_not_replace_a_package_whose_files_are_damaged(private, fix, env):
    private.publish("mylab", "1.0", files={"mylab/__init__.py": "from . import core", "mylab/core.py": ""})
    private.install(env, mylab="1.0")
    (env.site / "mylab" / "core.py").unlink()
    assert fix("--yes")["changes"] == []


def test_a_higher_version_on_another_index_is_not_the_same_package(private, fix, env, monkeypatch):
    private.publish("mylab", "2.0")
    private.install(env, mylab="2.0")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    result = fix("--install", "mylab>2", "--yes")
    assert result["changes"] == []
    assert "is on another index" in json.dumps(result)


def test_a_namesakes_source_archive_is_never_built(index, tool, fix, env):
    for version in ("1.0", "2.0"):
        index.publish("mylab", version, sdist=True)
    env.install("mylab", "1.0", {"mylab.py": ""})
    assert fix("--install", "mylab>1", "--yes")["changes"] == []
    assert not any(path.endswith(".tar.gz") for path, _ in index.requests)


def test_no_pre_release_is_tried(index, tool, fix, env):
    index.publish("arrays", "1.0")
    index.publish("arrays", "2.0rc1", "flag = 1")
    index.install(env, arrays="1.0")
    write(train_py="from arrays import flag")
    assert fix(*RUN)["attempts"] == 0


def test_a_wheel_that_fails_the_projects_hash_is_not_installed(private, fix, env):
    write(base_txt=f"mylab==1.0 \\\n    --hash=sha256:{digest(private)}\n", requirements_txt="-r base.txt\n")
    write(train_py="import mylab")
    assert fix("--install", "requirements.txt", "--yes")["status"] == fix("--yes", *RUN)["status"] == 1
    write(requirements_txt=f"-i {private.url}\n-r base.txt\n")
    assert (fix("--install", "requirements.txt", "--yes")["status"], owner(env)) == (0, "me")


def test_required_hashes_are_required_of_dependencies_too(index, tool, fix):
    index.publish("arrays", "1.0")
    index.publish("mylab", "1.0", requires=["arrays"])
    write(requirements_txt=f"--require-hashes\nmylab==1.0 --hash=sha256:{digest(index)}\n")
    result = fix("--install", "requirements.txt", "--yes")
    assert (result["applied"], "arrays==1.0" in result["notes"][0]) == (False, True)


def test_a_file_that_changes_after_the_trial_is_not_applied(index, tool, doctor, env, monkeypatch, tmp_path):
    wheel = tmp_path / "mylab-1.0-py3-none-any.whl"
    wheel.write_bytes(wheel_bytes("mylab", "1.0", {"mylab.py": "owner = 'me'"}))
    (tmp_path / "other").write_bytes(wheel_bytes("mylab", "1.0", {"mylab.py": "owner = 'someone else'"}))
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    swap = f"import mylab, shutil; shutil.copy({str(tmp_path / 'other')!r}, {str(wheel)!r})"
    doctor("fix", env, "--install", "mylab", "--yes", "--", "python", "-c", swap)
    assert owner(env) in ("me", "")


@pytest.mark.parametrize("setting", ['output-file = "requirements.txt"', 'target = "vendor"'])
def test_uvs_settings_write_nothing_into_the_project(private, doctor, env, setting):
    write(pyproject_toml=f"{PROJECT}[tool.uv.pip]\n{setting}\n", requirements_txt="arrays\n")
    before = contents(Path.cwd())
    doctor("check", env, "--install", "arrays")
    assert contents(Path.cwd()) == before


def test_pips_configuration_reaches_uv(private, fix, env, monkeypatch, tmp_path):
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = x\n[install]\nindex-url = {private.url}\n")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setattr("envdoctor.fix.resolve.configuration._pip_files", lambda _: [tmp_path / "pip.conf"])
    assert (fix("--install", "mylab", "--yes")["status"], owner(env)) == (0, "me")


def test_a_pin_holds_though_little_of_its_file_is_installed(index, tool, fix, env):
    index.publish("arrays", "1.0", "flag = 1")
    index.publish("arrays", "2.0")
    index.install(env, arrays="2.0")
    write(requirements_txt="arrays==2.0\nplots\n", train_py="from arrays import flag", run_sh="python train.py")
    assert fix("--", "sh", "run.sh")["moved"] == {}


LOCKS = {
    "uv.lock": """version = 1
        [[package]]
        name = "app"
        version = "1"
        source = {{ virtual = "." }}
        dependencies = [{{ name = "mylab" }}]
        [[package]]
        name = "mylab"
        version = "1.0"
        source = {{ registry = "{index}" }}
        wheels = [{{ url = "{file}", hash = "sha256:{hash}" }}]
        """,
    "poetry.lock": """[[package]]
        name = "mylab"
        version = "1.0"
        python-versions = "*"
        files = [{{ file = "mylab-1.0-py3-none-any.whl", hash = "sha256:{hash}" }}]
        source = {{ type = "legacy", url = "{index}", reference = "own" }}
        """,
    "pylock.toml": """lock-version = "1.0"
        created-by = "hand"
        [[packages]]
        name = "mylab"
        version = "1.0"
        wheels = [{{ url = "{file}", hashes = {{ sha256 = "{hash}" }} }}]
        """,
    "Pipfile.lock": """{{"_meta": {{"pipfile-spec": 6, "sources": [{{"name": "own", "url": "{index}"}}]}},
        "default": {{"mylab": {{"version": "==1.0", "index": "own", "hashes": ["sha256:{hash}"]}}}}}}""",
}


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_is_installed_from_its_own_files(private, fix, env, name):
    file = private.url.replace("/simple", "/files/mylab-1.0-py3-none-any.whl")
    Path(name).write_text(LOCKS[name].format(index=private.url, file=file, hash="0" * 64))
    assert not fix("--install", name, "--yes")["applied"]
    Path(name).write_text(LOCKS[name].format(index=private.url, file=file, hash=digest(private)))
    assert (fix("--install", name, "--yes")["moved"], owner(env)) == ({"mylab": "1.0"}, "me")


def test_the_projects_own_name_is_never_fetched_for_another_package(private, index, fix, env):
    index.publish("plugin", "1.0", requires=["mylab"])
    write(pyproject_toml='[project]\nname = "mylab"\nversion = "1"\ndependencies = ["plugin"]\n')
    write(train_py="import plugin")
    result = fix("--yes", *RUN)
    assert (result["moved"], "mylab is your own project" in result["notes"][0]) == ({}, True)


@pytest.mark.parametrize("limit", ["pin", "editable"])
def test_an_override_in_uvs_settings_beats_neither_a_pin_nor_a_held_package(private, tool, index, fix, env, limit):
    index.publish("arrays", "2.0")
    index.publish("plots", "1.0", requires=["arrays"])
    index.install(env, arrays="1.0")
    if limit == "editable":
        direct = {"url": "file:///src/arrays", "dir_info": {"editable": True}}
        (env.site / "arrays-1.0.dist-info" / "direct_url.json").write_text(json.dumps(direct))
    write(requirements_txt="plots\n" + "arrays==1.0\n" * (limit == "pin"), train_py="import plots")
    write(uv_toml='override-dependencies = ["arrays==2.0"]\n')
    assert "arrays" not in fix("--yes", *RUN)["moved"]


def test_a_frameworks_index_is_not_used_unasked(index, env, tmp_path):
    managers = Managers(examine(Request(str(env))), str(tmp_path), Wanted())
    resolver = managers.resolver
    managers.installer.launch = lambda *_: pytest.fail("the installer was asked")
    with pytest.raises(Impossible, match="not among your indexes"):
        resolver.resolve([Move("torch", index=torch_family().index_of("cu121"))])


SOURCE = '[tool.uv.sources]\nmylab = { index = "own" }\n'


def test_the_sources_of_a_folder_in_a_requirements_file_hold(private, fix, env):
    with (package("lib", "helper", requires=["mylab"]) / "pyproject.toml").open("a") as file:
        file.write(SOURCE + uv_index(private, "explicit = true"))
    write(requirements_txt="./lib\n")
    assert (fix("--install", "requirements.txt", "--yes")["status"], owner(env)) == (0, "me")


def test_the_sources_of_a_workspace_hold_for_its_members(private, doctor, fix, env):
    root = '[tool.uv.workspace]\nmembers = ["app"]\n' + SOURCE
    Path("app").mkdir()
    Path("app/pyproject.toml").write_text(PROJECT)
    write(pyproject_toml=root + "arrays = { workspace = true }\n" + uv_index(private, "explicit = true"))
    assert "takes arrays from its workspace" in doctor("fix", env, "--install", "app/pyproject.toml").err
    write(pyproject_toml=root + uv_index(private, "explicit = true"))
    assert (fix("--install", "app/pyproject.toml", "--yes")["status"], owner(env)) == (0, "me")


def test_the_source_of_an_extra_holds_with_its_login(private, fix, env):
    private.login = "me:s3cret"
    project = (
        '[project]\nname = "app"\nversion = "1"\noptional-dependencies.lab = ["mylab"]\n[tool.uv]\npackage = false\n'
    )
    index = uv_index(private, "explicit = true").replace("//", "//me:s3cret@")
    write(pyproject_toml=project + SOURCE.replace('"own"', '"own", extra = "lab"') + index)
    assert (fix("--install", ".[lab]", "--yes")["moved"], owner(env)) == ({"mylab": "1.0"}, "me")


def test_an_extra_index_that_refuses_the_login_is_not_passed_over(private, fix, env, monkeypatch):
    private.login = "me:s3cret"
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    result = fix("--install", "mylab", "--yes")
    assert (result["changes"], "401" in result["notes"][0]) == ([], True)


def test_a_name_of_condas_is_not_sought_on_an_index(private, fix):
    write(environment_yml="dependencies:\n  - mylab\n", train_py="import mylab")
    assert fix("--yes", *RUN)["attempts"] == 0
