"""`@frozen` behaves as `@dataclass(frozen=True)` does."""

import dataclasses
from dataclasses import dataclass, field, replace

import pytest

from envdoctor.util.records import frozen


def outcome(decorator, use):
    @decorator
    class Base:
        name: str
        size: int = 1

    @decorator
    class Record(Base):
        tags: tuple = field(default_factory=tuple)
        note: str = field(default="", repr=False, compare=False)

    try:
        return use(Record, Base)
    except (TypeError, dataclasses.FrozenInstanceError) as error:
        return type(error)


@pytest.mark.parametrize(
    "use",
    [
        lambda record, _: repr(record("a", tags=(1,), note="hidden")),
        lambda record, _: dataclasses.astuple(replace(record("a", 2), note="n")),
        lambda record, _: (record("a", note="x") == record(name="a"), record("a") == record("a", 2)),
        lambda record, base: (record("a") == base("a"), len({record("a"), record("a", note="x"), record("b")})),
        lambda record, _: record(),
        lambda record, _: record("a", name="b"),
        lambda record, _: record("a", other=1),
        lambda record, _: record(other=1),
        lambda record, _: record("a", 1, (), "", "one too many"),
        lambda record, _: setattr(record("a"), "size", 2),
        lambda record, _: delattr(record("a"), "size"),
    ],
)
def test_against_the_standard_library(use):
    assert outcome(frozen, use) == outcome(dataclass(frozen=True), use)
