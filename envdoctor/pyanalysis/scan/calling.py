"""Tells from names alone which of a module's functions its import may call. That spares the parser most of them."""

from __future__ import annotations

import re

from envdoctor.pyanalysis.scan.stripping import FUNCTION, top_level_text, without_long_strings

_OUTERMOST = re.compile(rb"\n(?=[^\s#)\]}])")
_DEFINES = re.compile(rb"(?:async def|def|class) +(\w+)")
_USED_NAME = re.compile(rb"""(?<![\w'"])(?<!def )(?<!class )[A-Za-z_]\w*""")
_CALLED_NAME = re.compile(r"\b(?<!def )\w+(?=\()")


def first_call(code: bytes, text: str, wanted: re.Pattern[bytes]) -> int | None:
    """Return where the top level's `text` first calls a function whose name, or whose body here, has the pattern."""
    functions = (found[0] for found in FUNCTION.finditer(b"\n" + code) if wanted.search(found[0]))
    names = {found[1] for found in map(_DEFINES.search, functions) if found}
    calls = ((found.start(), found[0].encode()) for found in _CALLED_NAME.finditer(text))
    return next((start for start, name in calls if name in names or wanted.search(name)), None)


def reachable_code(source: str, user: str = "") -> str:
    """Empty the outermost functions and classes that neither the top level nor the `user`'s code can lead to."""
    code = without_long_strings(source.encode(errors="surrogateescape"))
    parts = _OUTERMOST.split(code)
    unreached: dict[bytes, list[int]] = {}
    for number, part in enumerate(parts):
        is_whole = sum(map(part.count, b"([{")) == sum(map(part.count, b")]}")) and not part.endswith(b"\\")
        if is_whole and (found := _DEFINES.match(part)):  # else a line of it goes on at the margin
            unreached.setdefault(found[1], []).append(number)
    waiting = [top_level_text(code).encode(), user.encode(errors="surrogateescape")]
    while waiting:
        for name in unreached.keys() & set(_USED_NAME.findall(waiting.pop())):
            waiting += (parts[number] for number in unreached.pop(name))
    for number in (number for numbers in unreached.values() for number in numbers):
        parts[number] = FUNCTION.sub(rb"\1 pass", b"\n" + parts[number])[1:]
    return b"\n".join(parts).decode(errors="surrogateescape")
