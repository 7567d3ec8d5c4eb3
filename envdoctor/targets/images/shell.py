"""Just enough of the POSIX shell's syntax to read an entry point script. Nothing is run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

UNKNOWN = "\0"  # stands for text that only running the script would give; no real value can hold it
MAX_VALUE = 128 * 1024  # what Linux allows for one variable

_OPENERS = frozenset({"if", "while", "until", "for", "select", "case", "{"})
_CLOSERS = frozenset({"fi", "done", "esac", "}"})
_FILLERS = frozenset({"then", "else", "elif", "do", "!", "time"})
_TESTS = frozenset({"[", "[[", "test", "command", "which", "type", "grep"})
_BETWEEN = re.compile(r"(?:[ \t\r]|\\\n)+|#[^\n]*")
_OPERATOR = re.compile(r"(?P<redirect>(?:\d?|&)(?:<<<|<<-?|>>|[<>][&|]?))|&&|\|\||[\n;&|()]")
_CLOSING = {'"': '"', "`": "`", "$(": ")", "${": "}", "(": ")"}
_PARAMETER = re.compile(r"\$(?:([A-Za-z_]\w*|[\d@*])|\{(\w+|[@*])(?:(:?[-+=])(.*))?\})", re.DOTALL | re.ASCII)
_MAX_NESTING = 8


class Command(NamedTuple):
    words: list[str]  # as written
    certain: bool  # whether it runs whatever the conditions are


def commands(script: str) -> Iterator[Command]:
    words: list[str] = []
    blocks = subshells = 0
    guarded = False
    for token, is_word in _tokens(script):
        if is_word:
            if words or token not in _OPENERS | _CLOSERS | _FILLERS | {"function"}:
                words.append(token)
            blocks = max(0, blocks + (not words) * ((token in _OPENERS) - (token in _CLOSERS)))
            if token == "{" and len(words) == 2:  # function name {
                words, blocks = [], blocks + 1
            continue
        if words:
            yield Command(words, not (blocks or subshells or guarded))
        # After anything but a test, && only stops at a failure, and then nothing starts at all.
        if token == "&&":
            guarded = guarded or (bool(words) and words[0] in _TESTS)
        elif words or token != "\n":
            guarded = token == "||"
        subshells = max(0, subshells + (token == "(") - (token == ")"))
        words = []


def expand(word: str, variables: Mapping[str, str], arguments: Sequence[str]) -> list[str]:
    """A word as a command receives it. `arguments` begin with $0."""
    if word.strip('"') in ("$@", "${@}", "$*"):
        return list(arguments[1:])
    value = expand_value(word, variables, arguments)
    return value.split() if _PARAMETER.fullmatch(word) else [value]


def expand_value(word: str, variables: Mapping[str, str], arguments: Sequence[str], depth: int = 0) -> str:
    """A word as an assignment takes it: in one piece."""
    if word == "~" or word.startswith("~/"):
        word = "${HOME}" + word[1:]
    pieces, index, size, quoted = [], 0, 0, False
    while index < len(word):
        character, end, piece = word[index], index + 1, word[index]
        if character == '"':
            quoted, piece = not quoted, ""
        elif character == "'" and not quoted:
            end = _past_quote(word, index)
            piece = word[index + 1 : end - 1]
        elif character == "\\":
            end, piece = index + 2, word[index + 1 : index + 2].strip("\n")
        elif word.startswith(("${", "$(", "`"), index):
            end = _word_end(word, index, one_part=True)
            piece = _parameter(_PARAMETER.fullmatch(word, index, end), variables, arguments, depth)
        elif found := _PARAMETER.match(word, index):
            end, piece = found.end(), _parameter(found, variables, arguments, depth)
        elif character in "*?" and not quoted:
            piece = UNKNOWN
        pieces.append(piece)
        index, size = end, size + len(piece)
        if size > MAX_VALUE:
            return UNKNOWN
    return "".join(pieces)


def _parameter(found: re.Match[str] | None, variables: Mapping[str, str], arguments: Sequence[str], depth: int) -> str:
    if found is None or depth > _MAX_NESTING:
        return UNKNOWN
    name, operator = found[1] or found[2], found[3]
    value = variables.get(name)
    if name in "@*":
        value = " ".join(arguments[1:])
    elif name.isdigit():
        value = arguments[int(name)] if len(name) == 1 and int(name) < len(arguments) else None
    is_set = bool(value) if operator and operator[0] == ":" else value is not None
    if operator and is_set == operator.endswith("+"):
        return expand_value(found[4], variables, arguments, depth + 1)
    return value or ""


def _tokens(script: str) -> Iterator[tuple[str, bool]]:
    """Words and operators, without comments, redirections and here-documents."""
    index, redirect = 0, ""
    documents: list[str] = []
    while index < len(script):
        if found := _BETWEEN.match(script, index):
            index = found.end()
        elif found := _OPERATOR.match(script, index):
            index, redirect = found.end(), found["redirect"]
            if not redirect:
                yield found[0], False
            while found[0] == "\n" and documents:
                end = re.compile(rf"^\t*{re.escape(documents.pop(0))}$", re.MULTILINE).search(script, index)
                index = end.end() if end else len(script)
        else:
            start, index = index, _word_end(script, index)
            if not redirect:
                yield script[start:index], True
            elif redirect.lstrip("0123456789") in ("<<", "<<-"):
                documents.append(script[start:index].strip("'\"\\"))
            redirect = ""
    yield "\n", False


def _word_end(text: str, index: int, one_part: bool = False) -> int:
    """Where the word at `index` ends, or just the substitution with which it begins."""
    awaited: list[str] = []
    while index < len(text):
        character = text[index]
        opener = text[index : index + 2] if character == "$" else character
        in_quotes = awaited[-1:] == ['"']
        if not awaited and character in " \t\r\n;&|()<>":
            break
        if character == "\\":
            index += 2
        elif character == "'" and not in_quotes:
            index = _past_quote(text, index)
        elif awaited and character == awaited[-1]:
            awaited.pop()
            index += 1
            if one_part and not awaited:
                break
        elif opener in _CLOSING and (opener != "(" or awaited[-1] == ")"):
            awaited.append(_CLOSING[opener])
            index += len(opener)
        else:
            index += 1
    return min(index, len(text))


def _past_quote(text: str, index: int) -> int:
    return text.find("'", index + 1) + 1 or len(text) + 1
