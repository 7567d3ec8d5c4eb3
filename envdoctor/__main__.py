"""`python -m envdoctor`."""

import os
import sys

# With -m, the working folder comes first on the path, and a project's `typing.py` or `rich/` would be ours.
if sys.path and sys.path[0] in ("", os.getcwd()) and not __file__.startswith(os.path.join(os.getcwd(), "envdoctor")):
    del sys.path[0]

from envdoctor.cli.main import program

program()
