"""Run the call-time pass over a project's programs, and turn what it meets into records."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from envdoctor.data.needs import NeedRow
from envdoctor.model.calls import CallCondition, CallFault, CallStep
from envdoctor.model.needs import CallFacts, Need
from envdoctor.pyanalysis.analysis import Script
from envdoctor.pyanalysis.calls.failures import MAX_DOUBT, Demand, Failure
from envdoctor.pyanalysis.calls.needs import Needs
from envdoctor.pyanalysis.calls.walker import ProjectTooLarge, Walker
from envdoctor.pyanalysis.evaluator.frames import Failed
from envdoctor.pyanalysis.evaluator.routes import Condition, Route, Site
from envdoctor.pyanalysis.importer import ImportSystem
from envdoctor.pyanalysis.modules import Module
from envdoctor.skips import skip
from envdoctor.util.text import listed, unique

MAX_CONDITION_TEXT = 80
_OTHER_EXCEPTIONS = ("OSError", "ImportError", "ValueError", "AssertionError")  # that an unmet need may raise


def find_call_faults(
    imports: ImportSystem,
    programs: Mapping[Module, Script],
    is_project: Callable[[Module], bool],
    standalone: Container[str | None],
    rows: Sequence[NeedRow],
) -> CallFacts:
    """Return the faults that the programs may meet once they run, and those of the `rows` of needs that they reach.

    The `standalone` packages use no other installed one, so their own calls need not be followed.
    """
    walker = Walker(imports, is_project, standalone, Needs(rows, imports.runtime))
    sure: dict[Module, Failed] = {}
    try:
        for module, script in programs.items():
            imports.switch_path(module.search_path)
            imports.finder.working_folder = script.working_folder
            sure[module] = walker.run_program(module)
        if owners := walker.follow_postponed():
            skip(f"some calls inside {listed(owners)} were not followed: there are too many")
    except (ProjectTooLarge, RecursionError):
        unread = [script.label for module, script in programs.items() if module not in sure]
        skip(f"the calls of {listed(unread) if unread else 'the project'} were not all followed: there are too many")
    return CallFacts(tuple(_faults(walker, programs, sure)), tuple(_needs(walker, programs, sure)))


def _faults(walker: Walker, programs: Mapping[Module, Script], sure: Mapping[Module, Failed]) -> Iterator[CallFault]:
    """Yield each fault once, with the likeliest route to it."""

    def is_sure(failure: Failure, route: Route) -> bool:
        return failure in sure.get((*route.calls, failure.site)[0].module, ())

    def rank(item: tuple[Failure, Route]) -> tuple[bool, int, int]:
        return not is_sure(*item), item[1].doubt, len(item[1].conditions)

    step = partial(_step, walker, programs)
    seen: set[Failure] = set()
    for failure, route in sorted(walker.found, key=rank):
        certain = is_sure(failure, route)
        if (
            failure not in seen
            and route.lets_out(failure.exception)
            and (certain or _is_likely(walker, failure, route))
        ):
            seen.add(failure)
            conditions = tuple(CallCondition(one.kind, _subject_of(one), step(one.site)) for one in route.conditions)
            yield replace(
                failure.fault,
                chain=tuple(map(step, (*route.calls, failure.site))),
                conditions=() if certain else conditions or (CallCondition("uncaught"),),
            )


def _needs(walker: Walker, programs: Mapping[Module, Script], sure: Mapping[Module, Failed]) -> Iterator[Need]:
    """Yield each need once, with the likeliest route to it."""

    def is_sure(demand: Demand, route: Route) -> bool:
        return demand in sure.get((*route.calls, demand.site)[0].module, ())

    def rank(item: tuple[Demand, Route]) -> tuple[bool, int]:
        return not is_sure(*item), sum(one.kind != "gpu" for one in item[1].conditions)

    step = partial(_step, walker, programs)
    seen: set[Demand] = set()
    for demand, route in sorted(walker.needs.worth_reporting(walker.project_sources()), key=rank):
        conditions = [CallCondition(one.kind, _subject_of(one), step(one.site)) for one in route.conditions]
        certain = is_sure(demand, route)
        if demand in seen or (route.quiet and not certain and not any("gpu" in one.kind for one in conditions)):
            continue
        seen.add(demand)
        conditions = [] if certain else conditions or [CallCondition("uncaught")]
        if not all(map(route.lets_out, _OTHER_EXCEPTIONS)):
            conditions.append(CallCondition("uncaught"))
        yield replace(
            demand.need,
            chain=tuple(map(step, (*route.calls, demand.site))),
            conditions=unique([*conditions, *demand.need.conditions]),
            sets=walker.needs.variables,
        )


def _step(walker: Walker, programs: Mapping[Module, Script], site: Site) -> CallStep:
    starts = programs[site.module].cell_starts if site.module in programs else ()
    cell = bisect_right(starts, site.line)
    line = site.line - starts[cell - 1] + 1 if cell else site.line
    return CallStep(site.module.spec.path, line, site.function, walker.is_project(site.module), cell)


def _is_likely(walker: Walker, failure: Failure, route: Route) -> bool:
    """Whether a fault that not every run meets is worth a warning."""
    fault = failure.fault
    is_optional = fault.kind == "backend" or fault.provider is None
    if is_optional and not walker.is_project(failure.site.module):  # a library's extra, for a feature not asked for
        return not route.doubt and all(walker.is_project(one.site.module) for one in route.conditions)
    return route.doubt <= MAX_DOUBT and not failure.tested


def _subject_of(condition: Condition) -> str:
    text = ast.unparse(condition.subject) if isinstance(condition.subject, ast.AST) else condition.subject
    return text if len(text) <= MAX_CONDITION_TEXT else f"{text[: MAX_CONDITION_TEXT - 1]}…"
