"""Real shared libraries and extension modules, compiled for a test."""

import subprocess
import tempfile
from pathlib import Path

# The layout of PyModuleDef is part of the stable ABI, so no Python headers are needed.
_MODULE = """
struct definition {{ long references; void *type, *init; long index; void *copy; const char *name; void *rest[7]; }};
static struct definition definition = {{ 1, 0, 0, 0, 0, "{name}" }};
void *PyModuleDef_Init(struct definition *);
void *PyInit_{name}(void) {{ {body}; return PyModuleDef_Init(&definition); }}
"""


def library(source, *options, soname=None, needs=(), versions=None):
    """The bytes of a library. `needs` are the bytes of those that it is linked against, by file name."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in dict(needs).items():
            Path(folder, name).write_bytes(data)
        options = [*options, "-Wl,--no-as-needed", "-L.", *(f"-l:{name}" for name in dict(needs))]
        if soname:
            options.append(f"-Wl,-soname,{soname}")
        if versions:
            Path(folder, "versions").write_text(versions)
            options.append("-Wl,--version-script=versions")
        command = ["gcc", "-shared", "-fPIC", "-w", "-o", "built", "-x", "c", "-", "-x", "none", *options]
        subprocess.run(command, input=source.encode(), cwd=folder, check=True)
        return Path(folder, "built").read_bytes()


def extension(name, calls=(), *options, source="", **linking):
    """A module that calls these functions when it is imported."""
    declared = "".join(f"int {function}(void);" for function in calls)
    body = ";".join(f"{function}()" for function in calls)
    return library(source + declared + _MODULE.format(name=name, body=body), *options, **linking)


def defining(*functions):
    return "".join(f"int {function}(void) {{ return 0; }}" for function in functions)


def runpath(folders):
    return f"-Wl,--enable-new-dtags,-rpath,{folders}"


def rpath(folders):
    return f"-Wl,--disable-new-dtags,-rpath,{folders}"
