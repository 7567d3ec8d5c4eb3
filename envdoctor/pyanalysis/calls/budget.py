"""How much work the pass may do inside libraries. It counts steps, not seconds, so that a result can be repeated."""

from __future__ import annotations

from envdoctor.pyanalysis.calls.blocks import Block

# A step is about the time to read one statement. Most programs need far fewer.
STEPS = 40_000
STEPS_TO_IMPORT = 40
_CHARACTERS_CUT = 1000  # in one step
_CHARACTERS_PARSED = 150


class Budget:
    def __init__(self) -> None:
        self.left = STEPS

    @property
    def spent(self) -> bool:
        return self.left <= 0

    @property
    def overdrawn(self) -> bool:
        """Whether even the decorators and wrappers, which are followed beyond the budget, must be left out."""
        return self.left <= -STEPS // 2

    def spend(self, steps: int = 1) -> None:
        self.left -= steps

    def cut(self, text: str) -> None:
        self.left -= 2 + len(text) // _CHARACTERS_CUT

    def parse(self, block: Block) -> None:
        if not block.is_parsed:
            self.left -= 2 + len(block.text) // _CHARACTERS_PARSED
