"""Searches for a system library. Each prediction is held against running the same code."""

import ast
import ctypes.util
from types import SimpleNamespace

import pytest

from envdoctor.probes.libraries.library_search import absent_libraries

SYSTEM = SimpleNamespace(
    has_library=lambda name: name.startswith("libm.so"),
    has_module=lambda name: name != "no_such_module",
    variable=lambda name: None,
    sibling=lambda name: None,
)
HEAD = "import contextlib, ctypes, os, sys\nfrom ctypes.util import find_library\n"
SEARCHES = {
    "alternatives": "lib = find_library('nothing') or find_library('nought')\nif lib is None: raise ImportError",
    "a second alternative": "lib = find_library('nothing') or find_library('m')\nif lib is None: raise ImportError",
    "helper": (
        "def find():\n for name in 'nothing nought'.split():\n  if lib := find_library(name): return lib\n"
        " if os.getenv('NO_SUCH_VARIABLE'): return 'x'\n raise ImportError\nfind()"
    ),
    "generator": (
        "def names():\n yield find_library('nothing')\n if sys.platform == 'linux': yield 'libnothing.so.1'\n"
        "for name in names():\n if name is None: continue\n try:\n  ctypes.CDLL(name)\n  break\n"
        " except OSError: pass\nelse: raise ImportError"
    ),
    "bundled copy first": "try: import no_such_module\nexcept ImportError: ctypes.CDLL('libnothing.so')",
    "handled": "try: ctypes.CDLL('libnothing.so')\nexcept OSError: lib = None",
    "another handler": "try: ctypes.CDLL('libnothing.so')\nexcept ImportError: lib = None",
    "suppressed": "with contextlib.suppress(OSError): ctypes.CDLL('libnothing.so')",
    "suppressed, then raised": "with contextlib.suppress(OSError): ctypes.CDLL('libnothing.so')\nraise ImportError",
    "optional": "lib = find_library('nothing')\nif lib: ctypes.CDLL(lib)",
    "never called": "def load(): ctypes.CDLL('libnothing.so')",
    "another platform": "if sys.platform == 'darwin': ctypes.CDLL('libnothing.so')",
    "unknown test": "if os.getpid() < 0: ctypes.CDLL('libnothing.so')",
    "unknown fallback": "lib = find_library('nothing')\nif os.getpid(): lib = 'x'\nif not lib: raise ImportError",
    "unknown loop": "lib = find_library('nothing')\nfor lib in sys.path: pass\nif lib is None: raise ImportError",
    "unknown return": "def load():\n if os.getpid(): return\n ctypes.CDLL('libnothing.so')\nload()",
}


def test_a_sibling_runs_once_however_often_it_is_imported():
    helper = ast.parse(HEAD + "x = 1\n" * 500 + "def load(): ctypes.CDLL('libnothing.so')")
    system = SimpleNamespace(**vars(SYSTEM) | {"sibling": {"helper": helper}.get})
    user = ast.parse("from .helper import load\n" * 100 + "load()")
    assert absent_libraries("/p/user.py", user, system) == ["libnothing.so"]


@pytest.mark.parametrize("name", SEARCHES)
def test_the_search_fails_exactly_when_predicted(name, monkeypatch):
    monkeypatch.setattr(ctypes.util, "find_library", {"m": "libm.so.6"}.get)  # the real one starts three programs
    source = HEAD + SEARCHES[name]
    try:
        exec(source, {})
        fails = False
    except (ImportError, OSError):
        fails = True
    assert absent_libraries("/p/user.py", ast.parse(source), SYSTEM)[:1] == ["libnothing.so"] * fails
