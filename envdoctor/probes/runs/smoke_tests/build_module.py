"""Its second argument is JSON that says what the program's own extension is like."""

import json
import os
import sys

import setuptools

source = "source.cpp" if json.loads(sys.argv[2])["cpp"] else "source.c"
os.chdir(os.path.dirname(__file__))  # away from the project's own configuration
with open(source, "w") as file:
    file.write("#include <Python.h>\nPyMODINIT_FUNC PyInit_envdoctor_smoke(void) { return NULL; }\n")
extension = setuptools.Extension("envdoctor_smoke", [source])
setuptools.setup(name="envdoctor_smoke", py_modules=[], ext_modules=[extension], script_args=["build_ext"])
