"""The interface read from source, held against what Python makes of the same source."""

import argparse
import inspect
import json
import textwrap

import pytest

from envdoctor.model.codec import decode, encode
from tools.history.interface import Import, ModuleInterface, read_interface

KINDS = ["positional-only", "positional", "*", "keyword-only", "**"]  # in the order of inspect's


def read(source):
    return read_interface(textwrap.dedent(source))


def test_names_and_signatures_are_those_of_the_real_module():
    interface = read_interface(inspect.getsource(argparse))
    assert interface.names() - {"__all__", "__version__"} == {n for n in vars(argparse) if not n.startswith("__")}
    assert interface.exports == tuple(argparse.__all__)
    (parser,) = (one for one in interface.classes if one.name == "ArgumentParser")
    assert parser.bases == ("_AttributeHolder", "_ActionsContainer")
    assert "prog" in parser.instance_attributes
    for method in parser.methods:
        real = inspect.signature(inspect.unwrap(vars(argparse.ArgumentParser)[method.name])).parameters.values()
        assert [(p.name, p.kind) for p in method.parameters] == [(p.name, KINDS[p.kind]) for p in real]
    assert decode(ModuleInterface, json.loads(json.dumps(encode(interface, compact=True)))) == interface


def test_defaults_decorators_and_return_annotation():
    (function,) = read("@a.b(1)\n@c[0].d\ndef f(a, /, b=1, *, c, d=2) -> 'x.Y': ...").functions
    assert [p.name for p in function.parameters if p.required] == ["a", "c"]
    assert (function.decorators, function.returns) == (("a.b", "?"), "x.Y")


def test_conditions_stars_and_del():
    interface = read("""
        import os.path, gone
        from ..core import *
        try:
            from fast import loads as load
        except ImportError:
            load = None
        if typing.TYPE_CHECKING:
            from .models import Bert
        del gone
    """)
    assert interface.imports == (
        Import("os", "os.path"),
        Import("*", "..core", "*"),
        Import("load", "fast", "loads", True, "maybe"),
        Import("Bert", ".models", "Bert", False, "type-checking"),
    )
    assert (interface.stars(), interface.names(), interface.deleted) == (["..core"], {"os", "load", "Bert"}, ("gone",))


def test_a_computed_all_is_incomplete():
    interface = read("__all__ = ['a', 'b'] + core.__all__\n__all__.append('c')\n__all__.remove('b')")
    assert (interface.exports, interface.exports_complete) == (("a", "c"), False)


@pytest.mark.parametrize(
    ("source", "dynamic"),
    [
        ("def __getattr__(name): ...", ("getattr",)),
        ("__getattr__, __dir__ = lazy.attach(__name__)", ("getattr",)),
        ("for name in NAMES:\n  globals()[name] = 1", ("globals",)),
        ("def fill():\n  globals().update(x=1)\nfill()", ("globals",)),
        ("sys.modules[__name__] = Lazy()", ("replaced",)),
        ("def unused():\n  return globals()", ()),
    ],
)
def test_dynamic(source, dynamic):
    assert read(source).dynamic == dynamic


def test_source_that_cannot_be_parsed():
    assert read("print 'old'") is None
