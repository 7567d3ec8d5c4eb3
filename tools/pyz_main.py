"""The `__main__` of envdoctor.pyz. Any Python can parse it, so that an old one gets a plain answer.

The Python that runs it is usually the patient: its PYTHONPATH, site-packages and .pth files may shadow or
patch any module. So all of that is put aside first, and only the archive and the standard library are left.
"""

import os
import sys

STANDARD_FINDERS = ("_frozen_importlib", "_frozen_importlib_external")


def isolate():
    archive = os.path.dirname(os.path.abspath(__file__))
    library = os.path.dirname(os.path.abspath(os.__file__))
    beside = ("lib-dynload", "DLLs", "python{}{}.zip".format(*sys.version_info))
    standard = [path for path in sys.path if os.path.basename(path) in beside]
    if os.name == "nt":  # the embeddable build keeps its extensions next to python.exe
        standard.append(sys.base_prefix)
    sys.path[:] = [archive, library] + standard  # noqa: RUF005 (Python 2 must parse this)
    sys.meta_path[:] = [f for f in sys.meta_path if getattr(f, "__module__", "") in STANDARD_FINDERS]
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        file = getattr(module, "__file__", None)
        if package in sys.stdlib_module_names:
            is_foreign = file and not os.path.abspath(file).startswith(tuple(sys.path))
        else:
            is_foreign = name != "__main__"
        if is_foreign:
            del sys.modules[name]


if sys.version_info < (3, 10):  # noqa: UP036
    sys.stderr.write(
        "envdoctor: needs Python 3.10 or later. To examine this Python, run it with a newer one:\n"
        "  python3.12 " + sys.argv[0] + " check " + sys.executable + "\n"
    )
    sys.exit(2)

sys.dont_write_bytecode = True
isolate()

from envdoctor.cli.main import main  # noqa: E402

sys.exit(main())
