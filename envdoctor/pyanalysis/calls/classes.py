"""Classes: their method resolution order, their members, and the `__init__` of a dataclass."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.model.imports import STDLIB
from envdoctor.pyanalysis.calls.imported import definition_of
from envdoctor.pyanalysis.calls.values import Class, Foreign, Function, Instance
from envdoctor.pyanalysis.syntax import bindings, dotted_name, parse
from envdoctor.pyanalysis.values import MISSING, UNKNOWN, Builtin, Either, Value

_EMPTY_BASES = ("object", "Generic", "Protocol", "ABC")  # they add no member that a program calls
_PLAIN_METACLASSES = ("type", "ABCMeta")
_SETS_COMPUTED_MEMBER = r"""setattr\(\s*(?:cls|klass|[A-Z]|{})\w*,\s*(?!["']\w+["'],)"""  # takes the class's name
_COMPUTES_ATTRIBUTES = re.compile(r"setattr\(|__dict__(?:\.update|\[)|__getattr(?:ibute)?__|vars\(|\.__class__ *=[^=]")
_REPLACES_INIT = re.compile(r"""\.__init__ *=|["']__init__["']|dataclass|def __call__""")
_FIELD = re.compile(r"\s*\w+ *:")


class Member(NamedTuple):
    value: Value  # MISSING if no class has it, and UNKNOWN if a class that cannot be read may have it
    cls: Class | None = None


def resolution_order(cls: Class) -> tuple[Class | None, ...]:
    """Return the class and its ancestors in Python's order (C3). None stands for a base that cannot be read."""
    if cls.order is None:
        cls.order = (cls, None)  # for a class that seems to inherit from itself
        bases = [_as_class(cls, base) for base in cls.bases if not _is_one_of(base, _EMPTY_BASES)]
        lines: list[list[Class | None]] = [list(resolution_order(base)) if base else [None] for base in bases]
        cls.order = (cls, *_merge([*lines, bases]))
    return cls.order


def ancestors(cls: Class) -> list[Class]:
    return [one for one in resolution_order(cls) if one]


def find_member(cls: Class, name: str, after: Class | None = None) -> Member:
    """Look a name up as Python does. With `after`, as `super()` does inside that class."""
    order = resolution_order(cls)
    if after is not None:
        order = order[order.index(after) + 1 :] if after in order else (None,)
    for one in order:
        if one is None or name in one.assigned:
            return Member(UNKNOWN)
        value = one.body.own(name)
        if value is MISSING and name == "__init__" and one.dataclass is not None:
            value = _dataclass_init(one)
        if value is not MISSING:
            return Member(value, one)
    return Member(MISSING)


def has_only_written_members(cls: Class, *, or_data: bool) -> bool:
    """Whether the class and its instances can have no attributes but those that their source spells out.

    With `or_data`, an instance may also store values under computed names: those are seldom methods.
    """
    for one in resolution_order(cls):
        if one is None or one.open or one.body.stub:
            return False
        if re.search(_SETS_COMPUTED_MEMBER.format(re.escape(one.name)), one.body.top.text):
            return False
        hooks = _hooks_of(one)
        if hooks is None or any(_COMPUTES_ATTRIBUTES.search(text) for text in hooks) or "def __getattr" in one.text:
            return False
        if not or_data and (hooks or _COMPUTES_ATTRIBUTES.search(one.text)):
            return False
    return True


def is_guessed(value: Value) -> bool:
    """Whether it is a class, or an instance of one, whose ancestors are not known for sure."""
    cls = value.cls if isinstance(value, Instance) else value
    return isinstance(cls, Class) and any(one.guessed for one in ancestors(cls))


def keeps_its_methods(cls: Class) -> bool:
    """Whether no decorator, metaclass or `__init_subclass__` could have replaced a method."""
    return all(not one.open and _hooks_of(one) == [] for one in ancestors(cls))


def keeps_its_constructor(cls: Class) -> bool:
    """Whether calling the class surely passes the arguments to the `__new__` and `__init__` that it shows."""
    for one in ancestors(cls):
        hooks = _hooks_of(one)
        if one.open or hooks is None or any(_REPLACES_INIT.search(text) for text in hooks):
            return False
    return True


def _hooks_of(cls: Class) -> list[str] | None:
    """Return the source of the metaclass and the `__init_subclass__` that can change subclasses; None if unknown."""
    hooks = [block.text for block in cls.body.binders("__init_subclass__")]
    if cls.metaclass is None or _is_one_of(cls.metaclass, _PLAIN_METACLASSES):
        return hooks
    return [*hooks, *(meta.text for meta in ancestors(cls.metaclass))] if isinstance(cls.metaclass, Class) else None


def _is_one_of(value: Value, names: tuple[str, ...]) -> bool:
    if isinstance(value, Foreign):
        return value.name in names and (value.module.owner == STDLIB or value.module.name == "typing_extensions")
    return isinstance(value, Builtin) and value.name in names


def _as_class(cls: Class, base: Value) -> Class | None:
    if isinstance(base, Either):  # as Keras has a base for each of its back ends
        cls.guessed = True
        base = next((one for one in base.options if isinstance(one, Class)), UNKNOWN)
    value = definition_of(cls.body.sources, base) if isinstance(base, Foreign) else base
    return value if isinstance(value, Class) else None


def _merge(lines: list[list[Class | None]]) -> Iterator[Class | None]:
    while lines := [line for line in lines if line]:
        heads = (line[0] for line in lines)
        head = next((one for one in heads if one is None or not any(one in line[1:] for line in lines)), None)
        yield head
        if head is None and all(line[0] is not None for line in lines):
            return  # Python refuses such a class
        lines = [line[1:] if line[0] is head else line for line in lines]


class _Field(NamedTuple):
    default: str | None  # its source; "..." if it is not a literal
    keyword_only: bool
    in_init: bool


def _dataclass_init(cls: Class) -> Value:
    """Write the `__init__` that `@dataclass` generates, so that it is checked and followed like any other."""
    if cls.generated_init is MISSING and (cls.dataclass or {}).get("init", True) is not False:
        cls.generated_init = UNKNOWN
        fields: dict[str, _Field] = {}
        for one in reversed(resolution_order(cls)):
            if one is None or one.open or not all(isinstance(v, bool) for v in (one.dataclass or {}).values()):
                return UNKNOWN
            if one.dataclass is not None and not _add_fields(one, fields):
                return UNKNOWN
        source = _init_source({name: one for name, one in fields.items() if one.in_init})
        tree = parse("\n" * (cls.node.lineno - 1) + source)
        if tree and isinstance(node := tree.body[0], ast.FunctionDef):
            cls.generated_init = Function(node, cls.body.top, source, cls=cls)
    return cls.generated_init


def _add_fields(cls: Class, fields: dict[str, _Field]) -> bool:
    """Add the class's own fields. Return whether all of them could be read."""
    keyword_only = bool((cls.dataclass or {}).get("kw_only"))
    for block in cls.body.blocks:
        if block.name or not (
            block.is_parsed or _FIELD.match(block.text) or block.text.lstrip().startswith(("if", "try"))
        ):
            continue
        cls.body.sources.budget.parse(block)
        if block.nodes is None:
            return False
        for node in block.nodes:
            if isinstance(node, (ast.If, ast.Try)):  # a field that may exist is taken to be there, and optional
                inner = (one.target for one in ast.walk(node) if isinstance(one, ast.AnnAssign))
                fields.update({name: _Field("...", keyword_only, True) for name, _ in bindings(list(inner))})
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                annotation = ast.unparse(node.annotation)
                if annotation.endswith("KW_ONLY"):
                    keyword_only = True
                elif "ClassVar" not in annotation:
                    inherited = any(base.body.binders(node.target.id) for base in ancestors(cls)[1:])
                    fields[node.target.id] = _field_of(node.value, keyword_only, inherited)
    return True


def _field_of(value: ast.expr | None, keyword_only: bool, inherited: bool) -> _Field:
    if not (isinstance(value, ast.Call) and (dotted_name(value.func) or "").endswith("field")):
        return _Field(_literal(value) if value or inherited else None, keyword_only, True)
    options = {keyword.arg: keyword.value for keyword in value.keywords}
    plain = dotted_name(value.func) in ("field", "dataclasses.field") and None not in options
    required = plain and not options.keys() & {"default", "default_factory"}
    return _Field(
        None if required else _literal(options.get("default")),
        _literal(options["kw_only"]) == "True" if "kw_only" in options else keyword_only,
        _literal(options.get("init")) != "False",
    )


def _literal(node: ast.expr | None) -> str:
    return repr(node.value) if isinstance(node, ast.Constant) and node.value is not ... else "..."


def _init_source(fields: dict[str, _Field]) -> str:
    def parameters(keyword_only: bool) -> list[str]:
        chosen = ((name, one.default) for name, one in fields.items() if one.keyword_only is keyword_only)
        return [f"{name}={default}" if default else name for name, default in chosen]

    named = parameters(True)
    signature = ", ".join(["__self", *parameters(False), *(["*", *named] if named else [])])
    body = [*(f"__self.{name} = {name}" for name in fields), "getattr(__self, '__post_init__', ...)(*...)"]
    return f"def __init__({signature}): {'; '.join(body)}"
