"""What a program needs of the machine at the moment that it first uses it, such as a compiler or a GPU."""

from __future__ import annotations

from envdoctor.model.calls import CallCondition, CallFault, CallStep
from envdoctor.util.records import frozen

# The kinds of need that are judged against a toolchain.
COMPILING = ("inductor", "triton", "extension", "c-extension", "nvcc", "xla", "cuda-headers", "nvvm", "numba-cache")


@frozen
class Argument:
    """What is known of one argument of the call that has a need."""

    name: str
    values: tuple[str, ...] = ()  # the constants that it may be, or that a list holds, as `str` gives them
    exact: bool = True  # false if it may be something else, or hold more
    always: bool = True  # each value is part of it on every run, as the names in a list of computed paths are


@frozen
class Need:
    """One row of `tables/needs.toml`, where a program reaches it."""

    kind: str  # what is needed: the table lists the kinds
    package: str  # who needs it
    call: str = ""  # as the row spells it, such as "torch.compile"; empty for a package's ordinary use
    arguments: tuple[Argument, ...] = ()  # those that the row names, if the call gives them
    chain: tuple[CallStep, ...] = ()
    conditions: tuple[CallCondition, ...] = ()  # empty if every run gets there
    sets: tuple[str, ...] = ()  # the variables that the program sets itself, so that their values are unknown

    @property
    def framework(self) -> str:
        """The package that will use the GPU: torch does, for transformers."""
        return self.constant("framework") or self.package

    def argument(self, name: str) -> Argument | None:
        return next((one for one in self.arguments if one.name == name), None)

    def values(self, name: str) -> tuple[str, ...]:
        argument = self.argument(name)
        return argument.values if argument else ()

    def constant(self, name: str) -> str | None:
        """Return the argument's value, if it is known to be one constant."""
        argument = self.argument(name)
        return argument.values[0] if argument and argument.exact and len(argument.values) == 1 else None


@frozen
class CallFacts:
    """All that the call-time pass found. The snapshot holds the two apart."""

    faults: tuple[CallFault, ...] = ()
    needs: tuple[Need, ...] = ()
