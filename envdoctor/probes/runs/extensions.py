"""What the smoke test of an extension takes from the program's own: its builder, languages, headers and flags."""

from __future__ import annotations

import re
from typing import Any

from envdoctor.data.compilers import compiles_cpp, compiles_cuda, headers_of, is_python_module
from envdoctor.model.needs import Need

# Those that torch, Python and the toolkit supply. Others may lie in folders that the program adds.
_SUPPLIED = re.compile(r"(torch|ATen|c10|pybind11|cub|thrust)/[\w/]+\.(h|cuh)|(Python|cu(da|blas|sparse|rand)\w*)\.h")
_FLAGS = ("extra_cuda_cflags", "extra_ldflags", "extra_include_paths")
_SETUP_FLAGS = ("extra_compile_args", "include_dirs", "library_dirs", "extra_link_args")


def extension_like(need: Need) -> tuple[dict[str, Any], str | None]:
    """Return the argument of the test's program, and a condition if its failure need not be the program's."""
    cuda = compiles_cuda(need)
    cpp, cu = (list(filter(_SUPPLIED.fullmatch, headers_of(need, language))) for language in ("cpp", "cuda"))
    given = [one for name in (*_FLAGS, *_SETUP_FLAGS) if (one := need.argument(name))]
    flags = {one.name: [value for value in one.values if value != "None"] for one in given if one.exact and one.always}
    like = {
        "setup": need.constant("builder") == "setup.py",
        "module": is_python_module(need),
        "cuda": cuda is not False,
        "cpp": compiles_cpp(need),
        "headers": {"cpp": cpp, "cu": cu},
        "flags": flags,
    }
    when = "it has CUDA sources" if cuda is None else None
    return like, when or ("the program's own flags do not help" if len(flags) < len(given) else None)
