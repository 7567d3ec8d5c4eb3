"""The model of the Windows loader, against Wine's real loads, on generated trees of DLLs."""

import os
import random
import shutil
import subprocess

import pytest

from envdoctor.binary.binaries import Binaries
from envdoctor.binary.loaders.base import SearchEntry
from envdoctor.binary.loaders.windows import WindowsProcess
from envdoctor.binary.loaders.windows_setup import WindowsSetup
from envdoctor.model.windows_paths import WindowsFiles
from envdoctor.targets.local import LocalView
from tests.environments import write_files
from tests.other_systems import dll

pytestmark = pytest.mark.on_request

FOLDERS = ("application", "added", "path", "working", "package", "other")
NAMES = ("one", "two", "three", "four")
# It loads as CPython does, and after each load prints the file that each name stands for. It stops at the first
# failure, since Wine keeps the dependencies of a DLL that failed to load.
HOST = r"""
#include <windows.h>
#include <stdio.h>
int wmain(int count, wchar_t **words) {
    DWORD flags = words[1][0] == L'-' ? LOAD_WITH_ALTERED_SEARCH_PATH : 0x1100;
    const char *names[] = {"one.dll", "two.dll", "three.dll", "four.dll"};
    char path[999];
    SetErrorMode(1);
    if (flags == 0x1100) AddDllDirectory(words[1]);
    for (int word = 2; word < count; word++) {
        if (!LoadLibraryExW(words[word], 0, flags)) return puts("fails");
        for (int i = 0; i < 4; i++) {
            HMODULE module = GetModuleHandleA(names[i]);
            puts(module && GetModuleFileNameA(module, path, sizeof path) ? path : "-");
        }
    }
}
"""


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    program, compiler = shutil.which("wine") or shutil.which("wine64"), shutil.which("x86_64-w64-mingw32-gcc")
    if not (program and compiler):
        pytest.skip("Wine and MinGW are not installed")
    folder = tmp_path_factory.mktemp("wine")
    subprocess.run([compiler, "-municode", "-x", "c", "-", "-o", folder / "host.exe"], input=HOST.encode(), check=True)
    variables = {"WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    variables = {**os.environ, **variables}
    # Wine's server stops between programs, and one that starts just then fails. This one keeps the server up.
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([program, "wineboot"], env=variables, check=False, **quiet)
    with subprocess.Popen([program, "cmd"], env=variables, stdin=subprocess.PIPE, **quiet):
        yield program, folder / "host.exe", variables
    shutil.rmtree(folder / "prefix", ignore_errors=True)


def some_dll(chance, name, below):
    """It needs some of those below it, in any case of letters. A module may be for another CPU."""
    needs = [chance.choice((str.lower, str.upper))(other) for other in below if chance.random() < 0.45]
    imports = {f"{other}.dll": [other.lower()] for other in needs}
    return dll([name], imports, cpu="arm64" if chance.random() < 0.1 and name == "init" else "x86_64")


@pytest.mark.parametrize("seed", range(40))
def test_the_same_loads_succeed_with_the_same_files(wine, tmp_path, seed):
    (program, host, variables), chance, classic = wine, random.Random(seed), seed % 2
    for folder in FOLDERS:
        (tmp_path / folder).mkdir()
        present = [(number, name) for number, name in enumerate(NAMES) if chance.random() < 0.35]
        write_files(tmp_path / folder, {f"{name}.dll": some_dll(chance, name, NAMES[n + 1 :]) for n, name in present})
    modules = [f"{tmp_path}/{chance.choice(FOLDERS[-2:])}/module{number}.pyd" for number in range(4)]
    write_files("/", {module: some_dll(chance, "init", NAMES) for module in modules})
    shutil.copy(host, tmp_path / "application")

    def on_z(path):
        return "Z:" + str(path).replace("/", "\\")

    setup = WindowsSetup(
        files=WindowsFiles(LocalView(), str(tmp_path)),
        program_path="host.exe",
        cpu="x86_64",
        application_folder=f"{tmp_path}/application",
        python_dll="",
        python_visible=True,
        system_folder=None,
        path=(SearchEntry(f"{tmp_path}/path", "PATH"),),
        working_folder=f"{tmp_path}/working",
        conda_folders=(),
        classic_search=bool(classic),
        searches_path=bool(classic),
    )
    process = WindowsProcess(Binaries(LocalView()), setup)
    if not classic:
        process.add_directory(f"{tmp_path}/added")
    modules.sort(key=lambda module: bool(process.fork().load(module).problems))  # so that few are left untried
    predicted = []
    for module in modules:
        if process.load(module).problems:
            predicted.append("fails")
            break
        predicted += [on_z(obj.path) if (obj := process.names.get(f"{name}.dll")) else "-" for name in NAMES]
    argv = [
        program,
        tmp_path / "application/host.exe",
        "-" if classic else on_z(tmp_path / "added"),
        *map(on_z, modules),
    ]
    with open(tmp_path / "said", "wb") as said:  # Wine's helpers would hold a pipe open
        variables = {**variables, "WINEPATH": on_z(tmp_path / "path")}
        subprocess.run(
            argv, env=variables, cwd=tmp_path / "working", stdout=said, stderr=subprocess.DEVNULL, check=False
        )
    assert (tmp_path / "said").read_text().lower().split() == [word.lower() for word in predicted]
