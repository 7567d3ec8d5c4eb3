"""Faults inside functions that are predicted from the source. Each prediction is held against a real run."""

import subprocess
import textwrap

import pytest

from envdoctor.api.examine import Request, examine
from tests.environments import Environment, write_files

CORE = """
import functools
from dataclasses import dataclass, field

__version__ = "2.0"

def score(a, *, weight=1): return a
def load(text, loader): return text
def spare(): pass
def pair(): return 1, 2
def strict(**options):
    options.pop("known", None)
    if options:
        raise ValueError(f"unknown: {options}")

def checked(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        if len(args) > 5:
            return function(*args, **kwargs)
        return function(*args, **kwargs)
    return wrapper

def renamed(old, new):
    def decorate(function):
        def wrapper(*args, **kwargs):
            if old in kwargs:
                kwargs[new] = kwargs.pop(old)
            return function(*args, **kwargs)
        return wrapper
    return decorate

def lenient(function):
    def wrapper(*args, **kwargs):
        return function(*args, **{k: v for k, v in kwargs.items() if k == "new"})
    return wrapper

@checked
def wrapped(new=0): return new
@renamed("old", "new")
def compatible(new=0): return new
@lenient
def filtered(new=0): return new

class Client:
    def __init__(self, proxy=None): self.proxy = proxy
    def fit(self, data): return self
    def train(self): return self.loss(1, batch=2)
    def loss(self, x, batch=None): return x

class Operator:
    def __new__(cls, *args, **kwargs): return super().__new__(_Custom if cls is Operator else cls)
    def __init__(self): pass

class _Custom(Operator):
    def __init__(self, matvec): pass

class Proxy:
    def __getattr__(self, name): return print

class _matrix: pass
for _name in ("si" + "n",): setattr(_matrix, _name, print)
class matrix(_matrix): pass

class Table:
    def __init__(self, **columns): self._columns = columns
    def __getattr__(self, name): return self._columns[name]
    def fill(self, value=0): return self
    def copy(self) -> "Table": return eval("self")
class Reader:
    def close(self): pass
def read(chunks=False) -> Table | Reader: return globals()["Reader" if chunks else "Table"](size=1)

class Meta(type):
    def __call__(cls, **anything): return super().__call__()

class Odd(metaclass=Meta):
    def __init__(self): pass

@dataclass
class Base:
    folder: str = ""

@dataclass
class Settings(Base):
    steps: int = field(default=1)
    hidden: int = field(default=0, init=False)

def each(callback): return [callback(x) for x in (1, 2)]
def grow(target): setattr(target, "gr" + "own", 1); return target

@grow
class Grown: pass
"""
FRONT = """
import core

class _Wrapper(core.Client):
    def __init__(self, **options):
        options.setdefault("proxy", None)
        super().__init__(**options)

def connect(client=None): return client or _Wrapper(proxies=None)
def plot(show=False):
    if show:
        import absent_plotter
def export():
    import absent_writer
def old(): return core.gone
def older(): return core.shimmed
def padded(table): return table.fill(method="pad")
def copied(table): return table.copy().fill(method="pad")
def declared(table: core.Table): return table.fill(method="pad")
def tested(table):
    if isinstance(table, core.Table):
        return table.fill(method="pad")
def validated(table):
    if not _VALIDATORS[0](table):
        print("odd")
    return table.fill(method="pad")
_VALIDATORS = [callable]
class Plot:
    def __init__(self, table): self.table = table
    def draw(self): return self.table.fill(method="pad")
def either(table: core.Table): return table.fill() if isinstance(table, core.Table) else table.gone
def adaptive(): return core.gone if core.__version__ < "2" else core.pair
"""
PROGRAM = "import sys, core, front\nOLD = False\ndef main():\n{}\nresult = main()\n"
ERROR, WARNING = ["error"], ["warning"]
# The body of `main`, and the severities that are expected. An empty list is for a program that works.
CASES = {
    "a module's name": ("core.gone", ERROR),
    "an imported name": ("from core import gone", ERROR),
    "a submodule": ("import core.gone", ERROR),
    "a package": ("import absent_tracker", ERROR),
    "a keyword": ("core.score(1, squared=False)", ERROR),
    "a keyword from a dict": ("o = dict(squared=False)\ncore.score(1, **o)", ERROR),
    "a keyword taken out again": ("o = {'squared': 1}\np = o\np.clear()\ncore.score(1, **o)", []),
    "a keyword through partial": ("import functools\nfunctools.partial(core.score, squared=1)(1)", ERROR),
    "now keyword-only": ("core.score(1, 2)", ERROR),
    "now required": ("core.load('')", ERROR),
    "required, from an unknown dict": ("core.load('', **eval('dict(loader=1)'))", []),
    "refused by the function itself": ("core.strict(known=1, lr=2)", ERROR),
    "taken by the function itself": ("core.strict(known=1)", []),
    "through a decorator": ("core.wrapped(old=1)", ERROR),
    "renamed by a decorator": ("core.compatible(old=1)", []),
    "dropped by a decorator": ("core.filtered(old=1)", []),
    "a constructor": ("core.Client(proxies=1)", ERROR),
    "a metaclass that takes anything": ("core.Odd(a=1)", []),
    "a __new__ that picks a subclass": ("core.Operator(matvec=1)", []),
    "a dataclass": ("core.Settings(strategy=1)", ERROR),
    "a dataclass's field outside __init__": ("core.Settings(hidden=1)", ERROR),
    "a dataclass's inherited field": ("core.Settings('a', steps=2)", []),
    "a method": ("core.Client().fit(1).fit_generator()", ERROR),
    "a method through self": ("class C(core.Client):\n    def go(self): self.gone()\nC().go()", ERROR),
    "a method of the subclass": ("class C(core.Client):\n    def gone(self): pass\nC().gone()", []),
    "an attribute set by __init__": ("core.Client().proxy", []),
    "an attribute from __getattr__": ("core.Proxy().anything()", []),
    "a method that a loop sets on a base": ("core.matrix().sin()", []),
    "a table's column": ("core.read().size", []),
    "a method of one of two annotated classes": ("core.read().fill(method='pad')", WARNING),
    "a fitting call of that method": ("core.read().fill(value=1)", []),
    "an attribute from a class decorator": ("core.Grown().grown", []),
    "an override": ("class C(core.Client):\n    def loss(self, x): pass\nC().train()", WARNING),
    "too many values": ("a, b, c = core.pair()", ERROR),
    "between libraries": ("front.old()", ERROR),
    "between libraries, through **kwargs": ("front.connect()", ERROR),
    "an argument's class, in a library": ("front.padded(core.Table())", ERROR),
    "the class of its method's result": ("front.copied(core.Table())", WARNING),
    "the class that a library declares": ("front.declared(eval('core.Table()'))", WARNING),
    "the class that a library tests for": ("front.tested(eval('core.Table()'))", WARNING),
    "an argument's class after a test": ("front.validated(core.Table())", ERROR),
    "an argument that a library keeps": ("front.Plot(core.Table()).draw()", WARNING),
    "a branch for another class": ("front.either(core.Table())", []),
    "a path that the argument avoids": ("front.connect(core.Client)", []),
    "a library's version switch": ("front.adaptive()", []),
    "a library's back end": ("front.export()", ERROR),
    "a library's unused extra": ("front.plot(len(sys.argv) > 5)", []),
    "a branch": ("if len(sys.argv) < 5:\n    core.gone", WARNING),
    "both branches": ("def f(): core.gone\nif len(sys.argv) < 5:\n    f()\nelse:\n    f()", ERROR),
    "after an early return": ("if len(sys.argv) > 5:\n    return\ncore.gone", WARNING),
    "after an early exit": ("def f():\n    if len(sys.argv) > 5:\n        sys.exit(0)\nf()\ncore.gone", WARNING),
    "after a check of the usage": ("if len(sys.argv) > 5:\n    sys.exit('usage')\ncore.gone", ERROR),
    "a loop that surely runs": ("for _ in range(3):\n    core.gone", ERROR),
    "a later round": ("seen = False\nfor _ in range(3):\n    if seen:\n        core.gone\n    seen = True", WARNING),
    "a callback": ("list(map(lambda x: core.gone, [1]))", WARNING),
    "a table of classes": ("class A:\n    def go(self): core.gone\n[A][len(sys.argv) - 1]().go()", WARNING),
    "a generator": ("def g():\n    yield core.gone\nlist(g())", WARNING),
    "a generator that is not iterated": ("def g():\n    yield 1\ng()", []),
    "inside sys.exit": ("def f(): core.gone\nsys.exit(f())", ERROR),
    "despite another handler": ("try:\n    core.gone\nexcept KeyboardInterrupt:\n    pass", ERROR),
    "a handler that raises": ("try:\n    core.gone\nexcept Exception:\n    print(1)\n    raise", ERROR),
    "a fallback that fails too": ("try:\n    core.gone\nexcept AttributeError:\n    core.lost", ERROR),
    "dead code": ("def unused(): core.gone\nif False:\n    core.gone", []),
    "a handler": ("try:\n    core.score(1, squared=0)\nexcept TypeError:\n    core.score(1)", []),
    "a handler further out": ("def f(): core.gone\ntry:\n    f()\nexcept AttributeError:\n    pass", []),
    "an unused fallback": ("try:\n    core.score(1)\nexcept TypeError:\n    core.gone", []),
    "suppress": ("import contextlib\nwith contextlib.suppress(Exception):\n    core.gone", []),
    "a manager that swallows": (
        "class M:\n    def __enter__(self): pass\n    def __exit__(self, *e): return True\nwith M():\n    core.gone",
        [],
    ),
    "hasattr": ("if hasattr(core, 'gone'):\n    core.gone", []),
    "hasattr of an object": ("c = core.Client()\nif hasattr(c, 'gone'):\n    c.gone()", []),
    "a version": ("if tuple(map(int, core.__version__.split('.'))) < (2,):\n    core.gone", []),
    "a version that selects the fault": ("if int(core.__version__.split('.')[0]) >= 2:\n    core.gone", ERROR),
    "a version that cannot be read": ("if sorted(core.__version__)[-1] == '1':\n    core.gone", []),
    "a signature test": (
        "import inspect\nif 'x' in inspect.signature(core.score).parameters:\n    core.score(1, x=1)",
        [],
    ),
    "a flag that a function sets": ("def f():\n    global OLD\n    OLD = True\nf()\nif OLD:\n    core.gone", WARNING),
    "a shim": ("core.shimmed = 1\ncore.shimmed\nfront.older()", []),
    "a shim for a method": ("core.Client.added = print\ncore.Client().added()", []),
    "a replaced function": ("core.spare = dict\ncore.spare(squared=1)", []),
}


FILES = {case: f"case_{number}.py" for number, case in enumerate(CASES)}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """All the programs in one folder, examined in one run."""
    env = Environment(tmp_path_factory.mktemp("calls") / "env")
    env.install("core", "2.0", {"core/__init__.py": CORE})
    env.install("front", "1.0", {"front.py": FRONT}, requires=["core"])
    folder = tmp_path_factory.mktemp("project")
    write_files(folder, {FILES[case]: PROGRAM.format(textwrap.indent(CASES[case][0], "    ")) for case in CASES})
    snapshot = examine(Request(str(env), program=".", folder=str(folder), cache=False))
    assert not snapshot.skipped
    return env, folder, snapshot.calls


@pytest.mark.parametrize("case", CASES)
def test_a_prediction_matches_the_run(project, case):
    env, folder, calls = project
    expected = CASES[case][1]
    run = subprocess.run(
        [env.python, "-BS", FILES[case]], cwd=folder, env={"PYTHONPATH": env.site}, capture_output=True, text=True
    )
    assert bool(run.returncode) == bool(expected), run.stderr
    faults = [fault for fault in calls if fault.chain[0].path.endswith(f"/{FILES[case]}")]
    assert ["warning" if fault.conditions else "error" for fault in faults] == expected
    for fault in faults:
        assert run.stderr.splitlines()[-1].startswith(f"{fault.exception}:")
