"""Programs that work because of a change that is easy to overlook. None may get an error."""

import subprocess

from envdoctor.api.examine import Request, examine
from tests.environments import write_files

HELPERS = {
    "settings.py": """
        NAMES, ON, TABLE = ["absent"], True, {"a": 1}
        def drop():
            NAMES.pop()
        def switch_off():
            global ON
            ON = False
        def take(items):
            items.clear()
        def current():
            return ON
    """,
    "resets.py": "import settings\nsettings.NAMES.clear()\nsettings.ON = False",
    "plain.py": "DEBUG = True\ndef current():\n    return DEBUG",
    "flags.py": "on = False",
    "picky.py": "import os\nif os.getpid():\n    raise ImportError",
    "again.py": "from settings import NAMES as SAME",
}
# Each leaves `on` false.
PROGRAMS = [
    "import settings\nsettings.drop()\non = settings.NAMES",
    "from settings import NAMES, drop\ndrop()\non = NAMES",
    "from settings import NAMES\nNAMES.pop()\non = NAMES",
    "from settings import NAMES\nimport resets\non = NAMES",
    "import settings, again\nagain.SAME.clear()\non = settings.NAMES",
    "import settings, resets\non = settings.ON",
    "import settings, resets\non = settings.current()",
    "import settings\nsettings.current()\nsettings.ON = False\non = settings.current()",
    "import settings\nsettings.switch_off()\non = settings.ON",
    "import settings\ndel settings.TABLE['a']\non = 'a' in settings.TABLE",
    "import plain\nplain.current()\nplain.DEBUG = False\non = plain.current()",
    "import plain\nplain.__dict__['DEBUG'] = False\non = plain.current()",
    "class A:\n    def f(s): return True\ndef ask(a): return a.f()\na = A()\nask(a)\na.f = bool\non = ask(a)",
    "class A:\n    def f(s): return True\ndef ask(a): return a.f()\na = A()\nask(a)\nA.f = bool\non = ask(a)",
    "import functools\nflag = False\n@functools.cache\ndef ask(): return flag\nask()\nflag = True\non = ask()",
    "names = vars()\non = [1]\nnames['on'].clear()",
    "on = [1]\ntry:\n    raise ValueError(on)\nexcept ValueError as error:\n    error.args[0].clear()",
    "on = True\nmatch {}:\n    case {**on}: pass",
    "from settings import take\non = [1]\ntake(on)",
    "on = True\nfrom flags import *",
    "try:\n    import picky\n    on = True\nexcept ImportError:\n    on = False",
    "flag = True\ndef ask(): return flag\nask()\nflag = False\non = ask()",
    "def outer():\n    a = True\n    def ask(): return a\n    ask()\n    a = False\n    return ask()\non = outer()",
    "def off(): globals()['o' + 'n'] = False\noff()\non = True\noff()",
    "import sys\non = True\nsys.modules[__name__].on = False",
    "import sys\non = True\nsetattr(sys.modules[__name__], 'on', False)",
    "names = globals()\non = True\nnames['on'] = False",
    "def count(seen=[]):\n    seen.append(1)\n    return len(seen)\ncount()\non = count() == 1",
    "def empty(*lists, **named): lists[0].clear()\non = [1]\nempty(on)",
    "def empty(**named): named['x'].clear()\non = [1]\nempty(**{'x': on})",
    "import functools\non = [1]\nfunctools.partial(list.clear, on)()",
    "import threading\non = [1]\nt = threading.Thread(target=on.clear)\nt.start()\nt.join()",
    "def items():\n    yield on\non = [1]\nfor one in items():\n    one.clear()",
    "on = [1]\nfor one in (on, []):\n    one.clear()",
    "on = [1]\nfor key, one in {'a': on}.items():\n    one.clear()",
    "on = [1]\nfor index, one in enumerate([on]):\n    one.clear()",
    "on = [1]\nnext(iter([on])).clear()",
    "on = [1]\nlist(reversed([on]))[0].clear()",
    "on = [1]\ndict(a=on)['a'].clear()",
    "on = [1]\ndict([('a', on)])['a'].clear()",
    "on = [1]\nfirst, *rest = 0, on\nrest[0].clear()",
    "on = [1]\nclass Box:\n    def __init__(self, items): self.items = items\nBox(on).items.clear()",
    "on = [1]\nclass Box:\n    def __radd__(self, other): other.clear()\non + Box()",
    "class Box:\n    flag = True\nBox.flag = False\non = Box.flag",
    "class Box:\n    def __init__(self): self.flag = True\nbox = Box()\nbox.flag = False\non = box.flag",
    "class Empty:\n    def __len__(self): return 0\non = Empty()",
    "def len(items): return 0\non = len([1])",
    "on = True\nwhile (on := False):\n    pass",
    "on = True\nfor _ in range(2):\n    print(on := _ == 0)",
    "on = True\n[on := False for _ in range(2)]",
    "def first():\n    try:\n        return True\n    finally:\n        return False\non = first()",
    "on = True\ntry:\n    on = False\n    1 / 0\n    on = True\nexcept ZeroDivisionError:\n    pass",
    "on = True\ntry:\n    a, b = [1]\nexcept ValueError:\n    on = False",
    "on = True\ntry:\n    [].pop()\nexcept IndexError:\n    on = False",
    "on = True\ntry:\n    {1}.add([])\nexcept TypeError:\n    on = False",
    "on = True\ntry:\n    'a' < 1\nexcept TypeError:\n    on = False",
    "on = True\ntry:\n    for _ in None: pass\nexcept TypeError:\n    on = False",
    "on = True\ntry:\n    del missing\nexcept NameError:\n    on = False",
    "on = True\ntry:\n    list(3)\nexcept TypeError:\n    on = False",
    "on = True\ntry:\n    None.x = 1\nexcept AttributeError:\n    on = False",
    "on = True\ndef one(a): pass\ntry:\n    one()\nexcept TypeError:\n    on = False",
    "on = {1, True, 1.0} != {1}",
    "on = [1] == (1,)",
    "on = list({'b': 1, 'a': 2})[0] == 'a'",
    "on = 'b' in iter(['a'])",
]


def test_none_gets_an_error(env):
    sources = {f"case{number}.py": f"{text}\nif on:\n    import absent\n" for number, text in enumerate(PROGRAMS)}
    write_files(".", HELPERS | sources)
    runs = {name: subprocess.run([env.python, "-BS", name], capture_output=True, text=True) for name in sources}
    assert {sources[name]: run.stderr for name, run in runs.items() if run.returncode} == {}
    wrong = []
    for name, source in sources.items():  # each alone, since they change the modules that they share
        snapshot = examine(Request(str(env), program=name, cache=False))
        if snapshot.imports.faults or any(not fault.conditions for fault in snapshot.calls):
            wrong.append(("import: " if snapshot.imports.faults else "call: ") + source)
    assert not wrong, "\n".join(wrong)
