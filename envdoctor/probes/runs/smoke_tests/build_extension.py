"""Its second argument is JSON that says what the program's own extension is like."""

import json
import os
import sys

from torch.utils import cpp_extension

MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "envdoctor_smoke"};
PyMODINIT_FUNC PyInit_envdoctor_smoke() { return PyModule_Create(&definition); }"""
KERNEL = "__global__ void fill(int *x) { *x = 12; }\nvoid launch(int *x) { fill<<<1, 1>>>(x); }"

like, folder = json.loads(sys.argv[2]), os.path.dirname(__file__)
sources = {"cpp": MODULE if like["module"] else "int twelve() { return 12; }", "cu": KERNEL}
paths = []
for suffix in ["cpp", "cu"] if like["cuda"] else ["cpp"]:
    paths.append(os.path.join(folder, suffix + "_source." + suffix))
    with open(paths[-1], "w") as file:
        file.writelines("#include <" + header + ">\n" for header in like["headers"][suffix])
        file.write(sources[suffix] + "\n")
if like["setup"]:
    import setuptools

    flags = like["flags"]
    flags.update({key: list(map(os.path.abspath, flags[key])) for key in flags if key.endswith("_dirs")})
    os.chdir(folder)  # away from the project's own configuration
    make = cpp_extension.CUDAExtension if like["cuda"] else cpp_extension.CppExtension
    setuptools.setup(
        name="envdoctor_smoke",
        py_modules=[],
        ext_modules=[make("envdoctor_smoke", [os.path.basename(path) for path in paths], **flags)],
        cmdclass={"build_ext": cpp_extension.BuildExtension},
        script_args=["build_ext"],
    )
else:
    cpp_extension.load("envdoctor_smoke", paths, is_python_module=like["module"], **like["flags"])
