"""Cut source into statements without parsing it, so that only the definitions that are used get parsed.

A program calls a few of the hundreds of functions in a library's module. Cutting is some twenty times faster
than parsing. A block that does not parse by itself has no node, and whatever it defines is unknown.
"""

from __future__ import annotations

import ast
import re
from functools import cache, cached_property

from envdoctor.pyanalysis.syntax import FunctionNode, bindings, parse

_STRING = "|".join(
    rf"{q * 3}[^{q}\\]*(?:(?:\\[\s\S]|{q}(?!{q * 2}))[^{q}\\]*)*(?:{q * 3})?|{q}[^{q}\\\n]*(?:\\[\s\S][^{q}\\\n]*)*{q}?"
    for q in "\"'"
)
_DEFINITION = re.compile(r"[ \t]*(?:async +)?(def|class) +(\w+)")
_FIRST_CODE = re.compile(r"(?m)^([ \t]*)[^\s#]")
_END_OF_HEADER = re.compile(r":[ \t]*(?:#.*)?\n")


class Block:
    """One statement of a module or a class, with its decorators and its body."""

    def __init__(self, text: str, line: int, keyword: str = "", name: str = "") -> None:
        self.text, self.line = text, line
        self.keyword, self.name = keyword, name  # "def" or "class", and what it defines; empty for other statements

    @classmethod
    def of(cls, node: ast.stmt, text: str = "") -> Block:
        """Wrap a statement that is parsed already. `text` is any source that holds it."""
        keyword = "class" if isinstance(node, ast.ClassDef) else "def" if isinstance(node, FunctionNode) else ""
        block = cls(text, node.lineno, keyword, getattr(node, "name", "") if keyword else "")
        block.nodes = [node]
        return block

    @property
    def is_parsed(self) -> bool:
        return "nodes" in self.__dict__

    @cached_property
    def nodes(self) -> list[ast.stmt] | None:
        """Its statements, with the line numbers of the file. There are several only if semicolons join them."""
        return _parse_at(self.text, self.line)

    @cached_property
    def bound(self) -> dict[str, list[int]]:
        """The names that it binds, each with the lines that do."""
        if self.name:
            return {self.name: [self.line]}
        found: dict[str, list[int]] = {}
        for name, line in bindings(self.nodes or ()):
            found.setdefault(name, []).append(line)
        return found

    def class_parts(self) -> tuple[ast.ClassDef, list[Block]] | None:
        """Return the header of a class, and the blocks of its body."""
        for end in () if self.is_parsed else list(_END_OF_HEADER.finditer(self.text, 0, 2000))[:4]:
            head, body = self.text[: end.end()], self.text[end.end() :]
            indent = first[1] if (first := _FIRST_CODE.search(body)) else ""
            nodes = _parse_at(f"{head}{indent}pass", self.line)
            if nodes and isinstance(nodes[0], ast.ClassDef):
                return nodes[0], split(body, self.line + head.count("\n"), indent)
        node = self.nodes[0] if self.nodes else None
        return (node, [Block.of(one, self.text) for one in node.body]) if isinstance(node, ast.ClassDef) else None


def split(text: str, line: int = 1, indent: str = "") -> list[Block]:
    """Return the statements of `text` that start at `indent`. `line` is the number of its first line."""
    blocks: list[Block] = []
    decorators, start = "", line
    for piece in _statement_pattern(indent).findall(text):
        code = piece.lstrip()
        if code.startswith("@"):
            decorators += piece
        elif decorators or (code and not code.startswith(('"', "'"))):
            found = _DEFINITION.match(piece)
            blocks.append(Block(decorators + piece, start, *(found.groups() if found else ())))
            decorators = ""
        line += piece.count("\n")
        start = start if decorators else line
    return blocks


@cache
def _statement_pattern(indent: str) -> re.Pattern[str]:
    """A statement goes on over lines that are deeper, blank, comments, closing brackets or further clauses."""
    goes_on = rf"\n(?={indent}[ \t]|[ \t]*[\n#)\]}}]|{indent}(?:else|elif|except|finally)\b)"
    return re.compile(rf"(?=[\s\S])(?:[^\n\"'#\\]+|{goes_on}|{_STRING}|#[^\n]*|\\[\s\S]?)*\n?")


def _parse_at(text: str, line: int) -> list[ast.stmt] | None:
    first = _FIRST_CODE.search(text)
    if first is None or not first[1]:
        tree = parse("\n" * (line - 1) + text)
        return tree.body if tree else None
    tree = parse("if 1:" + "\n" * max(line - 1, 1) + text)
    return tree.body[0].body if tree and isinstance(tree.body[0], ast.If) else None
