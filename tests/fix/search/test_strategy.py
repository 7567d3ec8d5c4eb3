"""The search and the shrinking alone: the resolver, the releases and the verifier are fakes."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor.data.history import Release
from envdoctor.fix.resolve.moves import Impossible, merged
from envdoctor.fix.search.bisection import first_true
from envdoctor.fix.search.diagnosis import Diagnosis
from envdoctor.fix.search.search import Search
from envdoctor.fix.search.shrink import Shrinker
from envdoctor.fix.search.trials import Trial, Trials
from envdoctor.fix.search.verifiers import Failure
from envdoctor.model.fixing import PackageChange
from envdoctor.plans.limits import Limits
from envdoctor.plans.moves import Move
from envdoctor.specs.versions import satisfies
from tests.plans.helpers import environment, pip, with_project

LAST = 40  # each package has the releases 1.0 to 40.0, and the last is installed


class World:
    """`fault` tells from the major versions how the program fails, or that it works."""

    def __init__(self, names, fault, *pins, attempts=60):
        self.names, self.fault = names, fault
        self.snapshot = with_project(environment(*(pip(name, f"{LAST}.0") for name in names)), *pins)
        self.trials = Trials(self, attempts, lambda _: None)
        self.releases = SimpleNamespace(usable=self.usable, available_since=lambda *_: None)

    def usable(self, name):
        return [Release(f"{major}.0", "") for major in range(1, LAST + 1)]

    def resolve(self, moves):
        changes = []
        for move in sorted(merged(moves), key=lambda move: move.name):
            allowed = [one.version for one in self.usable(move.name) if satisfies(one.version, move.specifier)]
            if not allowed:
                raise Impossible(move.name)
            changes += [PackageChange(move.name, f"{LAST}.0", allowed[-1])] * (allowed[-1] != f"{LAST}.0")
        return tuple(changes)

    def as_of(self, *_):
        raise Impossible("no dates")

    def verify(self, changes):
        versions = dict.fromkeys(self.names, f"{LAST}.0") | {change.name: change.new for change in changes}
        said = self.fault(**{name: int(float(version)) for name, version in versions.items()})
        snapshot = environment(*(pip(name, version) for name, version in versions.items()))
        return Failure(said, said, lambda: Diagnosis(snapshot, None, tuple(self.names), False)) if said else None

    def solve(self):
        search = Search(self.trials, Limits(self.snapshot), self.releases, self.verify)
        return moved(search.solve(Trial((), (), self.verify(()))))

    def shrink(self, *moves):
        start = Trial((), (), self.verify(()))
        shrinker = Shrinker(self.trials, self.releases, self.snapshot, self.verify, start)
        return moved(shrinker.shrink(self.trials.attempt(moves, self.verify), self.names, 0))


def moved(trial):
    return trial and {change.name: change.new for change in trial.changes}


@given(st.integers(0, 70), st.integers(0, 70), st.integers(0, 80), st.booleans())
def test_the_first_position_is_found_in_few_tests(start, count, first, near):
    asked = []
    found = first_true(lambda at: asked.append(at) or at >= first, start, start + count, near=near)
    assert found == min(max(first, start), start + count)
    assert len(set(asked)) == len(asked) <= 2 * count.bit_length()
    assert all(start <= at < start + count for at in asked)


@pytest.mark.parametrize("good", [39, 33, 17, 1])
def test_the_nearest_release_that_works_is_found(good):
    world = World(["a"], lambda a: a > good and "too new")
    assert world.solve() == {"a": f"{good}.0"}
    assert len(world.trials.outcomes) <= 11


def test_a_narrow_range_is_found_between_two_failures():
    assert World(["a"], lambda a: "too new" if a > 27 else a < 26 and "too old").solve() == {"a": "27.0"}


def test_the_next_suspect_is_tried_and_a_pinned_one_is_not():
    assert World(["a", "b"], lambda a, b: b > 30 and "fails").solve() == {"b": "30.0"}
    assert World(["a", "b"], lambda a, b: min(a, b) > 30 and "fails", "a==40.0").solve() == {"b": "30.0"}


def test_the_attempts_are_bounded():
    world = World(["a", "b", "c"], lambda **_: "always", attempts=8)
    assert (world.solve(), len(world.trials.outcomes), world.trials.exhausted) == (None, 6, True)


def test_needless_moves_are_given_back_and_the_rest_are_shortened():
    world = World(list("abcde"), lambda b, d, **_: (b > 30 or d > 20) and "fails")
    assert world.shrink(*(Move(name, "<=5.0", reason="guess") for name in "abcde")) == {"b": "30.0", "d": "20.0"}
