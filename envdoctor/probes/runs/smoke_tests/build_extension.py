"""Takes the device, and then JSON: the headers of the program's own sources, and its flags."""

import ctypes
import json
import os
import sys

from torch.utils.cpp_extension import load

SOURCES = {
    "host.cpp": 'extern "C" EXPORT int twelve() { return 12; }',
    "device.cu": "__global__ void fill(int *x) { *x = 12; }\nvoid launch(int *x) { fill<<<1, 1>>>(x); }",
}
EXPORT = "__declspec(dllexport)" if os.name == "nt" else ""

like = json.loads(sys.argv[2])
paths = []
for name in list(SOURCES)[: 2 if like["cuda"] else 1]:
    paths.append(os.path.join(os.path.dirname(__file__), name))
    with open(paths[-1], "w") as file:
        file.writelines("#include <" + header + ">\n" for header in like["headers"][name.partition(".")[2]])
        file.write(SOURCES[name].replace("EXPORT", EXPORT) + "\n")
library = load("envdoctor_smoke", paths, extra_cuda_cflags=like["flags"], is_python_module=False)
# Older releases load the library, and do not return its path.
if library and ctypes.CDLL(library).twelve() != 12:
    raise ArithmeticError("the extension did not return 12")
