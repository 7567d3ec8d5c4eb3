"""Generates programs that run, and that would fail if any of their tests came out the other way.

A program changes some variables in random ways, and tests them in between. It is run once to learn how each test comes
out. A failing statement is then put on the side that is never taken.
"""

import itertools
import random
import re
import sys
import textwrap

START = """\
import contextlib, importlib, os
a, b, s, d, e = ["json", "x"], [], {"x"}, {"x": 1}, {}
n, f, g, t, w = 0, True, False, ("x", 1), "x"
"""
PARTS = {
    "L": ["a", "b"],
    "D": ["d", "e"],
    "F": ["f", "g"],
    "C": ["a", "b", "s", "d", "e"],
    "K": ["'x'", "'y'", "'json'", "w"],
    "V": ["0", "1", "None", "True", "False", "'x'", "''", "n", "f", "w"],
    "U": ["os.getpid() > 0", "os.getpid() < 0"],  # what the analysis cannot know
    "I": [
        "()",
        "(1,)",
        "'xy'",
        "('x', 'y')",
        "range(2)",
        "range(0)",
        "a[:3]",
        "list(d)",
        "os.sep * 2",
        "os.sep * 0",
        "s",
    ],
}
CHANGES = """\
$L.append($K) | $L.pop() | $L.pop(0) | $L.remove($K) | $L.clear() | $L.extend($I) | $L.insert(0, $K) | $L.reverse()
$L += [$K] | $L *= 0 | $L = $L + [$K] | $L = $L | $L = list($L) | $L = $L[1:] | $L[:] = [] | del $L[0] | $L[0] = $K
del $L[:] | $L = [] | $L, $L = $L, $L | $L.sort() | list.clear($L) | getattr($L, 'clear')() | $L = sorted($C)
$L = [x for x in $I if x != $K] | $L = $L or [$K] | $L = $L if $T else $L | [$L][0].clear() | ($L,)[0].append($K)
[x.clear() for x in ($L, $D)] | m = $L.pop; m() | (lambda: $L.clear())() | (lambda x: x.clear())($C) | $L = [*$L, $K]
$D[$K] = $V | del $D[$K] | $D.pop($K) | $D.pop($K, None) | $D.clear() | $D.update(y=$V) | $D.update($D) | $D = $D
$D.setdefault($K, $V) | $D = dict($D) | $D = {**$D, $K: $V} | $D.popitem() | $D = {x: 1 for x in $I} | $D |= {$K: 1}
$D['z'] = $L; $D['z'].append($K) | $D['z'] = $L; list($D.values())[-1].clear() | $D[os.sep * 0 + 'x'] = $V
s.add($K) | s.discard($K) | s -= {$K} | s |= {$K} | s &= set() | s.clear() | s = set($C) | s.pop()
$F = $T | $F = not $F | $F = $V | $F, $F = $F, $F | ($F := $V) | $F = $F and $T | $F = $T or $V | $F = bool($C)
n += 1 | n -= 1 | n = len($C) | w = $K | w += 'y' | w = f'{w[:3]}{n}' | w = w.upper() | t = tuple($L) | t += ($K,)
globals()['g'] = True | globals().update(f=False) | exec('f = False') | w, *b = $L | w = '.'.join($L)[:9]
v = iter($L); next(v); $L = list(v) | v = (x for x in $L); list(v); $L = list(v)
v = $D.keys(); $D.clear(); b = list(v)
v = (x for x in $L); $L.clear(); b = list(v) | v = [$L] * 2; v[0].clear() | max([$L], key=len).clear()"""
TESTS = """\
$F | not $F | $C | not $C | $K in $C | $K not in $C | len($C) == 1 | len($L) > 1 | n == 0 | n > 0 | w == $K | t
$D.get($K) | $D.get($K) is None | $F is True | $F and $F | $F or $C | $U | $U and $F | $U or $F | $L is $L | $K in t
$L == [] | $L[:1] == ['json'] | w.startswith('x') | any(x == $K for x in $C) | [x for x in $C if x == $K]"""
FAILING = """\
$L.pop() | $L.remove($K) | $L.index($K) | $L.extend($V) | $L.insert($V, $K) | $L += $V | x, y = $L | x, *y = $V | -$V
$V < $V | $K in $V | $L + $V | [*$V] | {*$L, $C} | {$C: 1} | {**$V} | $D[$C] = 1 | $D.get($C) | $D.update($V) | len($V)
list($V) | sorted([$V, $V]) | range($V) | int($V) | dict($V) | f'{$V:d}' | w.split($V) | w.join($V) | $V + $V | $L[$V]
[x for x in $V] | s.add($C) | s.remove($K) | $D.popitem() | s.pop() | tuple($V) | bool(1, $V) | w.x = 1 | 1 // n"""
# $B is a block, and $T a test.
BLOCKS = [
    "if $T:\n$B",
    "if $T:\n$B\nelse:\n$B",
    "for x in $I:\n$B",
    "for x in $I:\n$B\n    if $T: break\n$B\nelse:\n$B",
    "for x in $I:\n    if $T: continue\n$B",
    "for _ in range(2):\n  while $C and n < 3:\n    n += 1\n$B\n    if $T: break",
    "for x in $L:\n    $L.pop()\n    n += 1",
    "while True:\n$B\n    break",
    "try:\n$B\n    int($K)\n$B\nexcept ValueError:\n$B",
    "try:\n    $D[$K]\n$B\nexcept KeyError:\n$B\nelse:\n$B",
    "try:\n    $L[1]\n$B\nexcept IndexError:\n$B",
    "try:\n$B\n    if $T: raise OSError\n$B\nexcept OSError:\n$B\nfinally:\n$B",
    "try:\n    $E\n$B\nexcept Exception:\n$B",
    "try:\n    import absent_but_caught\n$B\nexcept ImportError:\n$B",
    "with contextlib.suppress(OSError):\n$B\n    if $T: raise OSError\n$B",
    "with contextlib.ExitStack():\n$B",
    "def run():\n    $G\n$B\n    if $T: return\n$B\nrun()",
    "def run():\n    $G\n$B\nlist(map(lambda _: run(), $I))",
    "def ask():\n    return $T\n$F = ask()\nif 1:\n$B\n$F = ask()",
    "def change(x, y=b):\n    $X.clear()\nchange($C)",
    "class Holder:\n    held = $C\n    def empty(self): self.held.clear()\nHolder().empty()",
    "match $V:\n  case 0 | None:\n$B\n  case _:\n$B",
]
TRAPS = ["import absent", "from json import absent", "importlib.import_module('absent')", "contextlib.absent"]
MAX_STEPS = 400


def _choices(text):
    return [one for line in text.splitlines() for one in line.split(" | ")]


class _Writer:
    def __init__(self, seed, scope):
        self.random, self.tests = random.Random(seed), 0
        self.parts = {
            **PARTS,
            "T": _choices(TESTS),
            "E": _choices(FAILING),
            "X": ["x", "y"],
            "G": [f"{scope} a, b, s, d, e, n, f, g, t, w"],
        }

    def fill(self, template, depth):
        def part(found):
            if found[1] == "B":
                lines = [self.statement(depth + 1) for _ in range(self.random.randint(1, 2))]
                return textwrap.indent("\n".join(lines), "    ")
            return self.fill(self.random.choice(self.parts[found[1]]), depth)

        return re.sub(r"\$([A-Z])", part, template)

    def test(self):
        self.tests += 1
        return f"TEST({self.tests}, {self.fill('$T', 0)})"

    def statement(self, depth):
        roll = self.random.random()
        if roll < 0.3 and depth < 2:
            return self.fill(self.random.choice(BLOCKS), depth)
        return self.test() if roll > 0.75 else self.fill(self.random.choice(_choices(CHANGES)), depth)


def _outcomes(source):
    """Run it. Return how each test came out, or None if it raises or does not end."""
    seen, steps, tracer = {}, itertools.count(), sys.gettrace()

    def record(number, value):
        seen.setdefault(number, set()).add(bool(value))

    def trace(frame, event, argument):
        if next(steps) > MAX_STEPS:
            raise RuntimeError("it does not end")
        return trace

    sys.settrace(trace)
    try:
        exec(source, {"TEST": record})
    except Exception:
        return None
    finally:
        sys.settrace(tracer)
    return seen if next(steps) <= MAX_STEPS else None


def generate(seed, *, in_function=False, failing=False):
    """Return a program that works, or with `failing` one whose last test leads to the failing statement."""
    writer = _Writer(seed, "nonlocal" if in_function else "global")

    def whole(body):
        return f"def main():\n{textwrap.indent(body, '    ')}main()\n" if in_function else body

    body = START
    for _ in range(writer.random.randint(1, 6)):
        longer = f"{body}{writer.statement(0)}\n"
        if _outcomes(whole(longer)) is not None:
            body = longer
    body += "".join(f"{writer.test()}\n" for _ in range(1 if failing else 8))
    seen = _outcomes(whole(body)) or {}

    def trap(found):
        indent, number, test = found[1], int(found[2]), found[3]
        outcomes = seen.get(number, set())
        if len(outcomes) != 1:
            return f"{indent}pass"
        is_true = (True in outcomes) != (failing and number == writer.tests)
        return f"{indent}if {f'not ({test})' if is_true else test}:\n{indent}    {writer.random.choice(TRAPS)}"

    return re.sub(r"(?m)^( *)TEST\((\d+), (.*)\)$", trap, whole(body))
