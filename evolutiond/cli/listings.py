"""Modules, sleep cycles, schedules and archives as tables."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from evolutiond.cli.arguments import span_of
from evolutiond.cli.output import count_strategies, number, one_line, print_table, say
from evolutiond.core.cycles import Cycle, ModuleRun, Schedule
from evolutiond.core.modules import MAX_LESSON, Module, Strategy
from evolutiond.core.records import Json
from evolutiond.protocol import Archived, Diversity


def print_modules(modules: Iterable[Module]) -> None:
    def row(module: Module) -> Sequence[object]:
        champion, waiting = (version and f"version {version}" for version in (module.version, module.waiting))
        score = marked_score(module.best_score, stale=module.stale)
        return module.name, module.kind, module.active, module.runs, champion, score, waiting

    _print_rows(("name", "kind", "active", "runs", "champion", "score", "waiting"), map(row, modules))


def print_module(module: Module) -> None:
    print_modules([module])
    if module.strategies or module.stones or module.innovations:
        say(f"\nstrategies {module.strategies}, stepping stones {module.stones}, innovations {module.innovations}")
    _print_pfv(module.pfv)
    if module.errors:
        say("")
        _print_rows(("count", "recurring failure"), ((each.count, each.example) for each in module.errors))


def print_strategies(strategies: Iterable[Strategy]) -> None:
    def standing(strategy: Strategy) -> str:
        flags = [flag for flag in ("champion", "untried", "stale") if getattr(strategy, flag)]
        return ", ".join([f"barred as version {strategy.barred_by}", *flags] if strategy.barred_by else flags)

    rows = ((each.id, each.score, standing(each), each.lesson) for each in strategies)
    _print_rows(("id", "score", "standing", "lesson"), rows)


def print_cycles(cycles: Iterable[Cycle]) -> None:
    rows = (
        (each.id, each.state, each.schedule, _time(each.created_at), ", ".join(map(_in_brief, each.runs)))
        for each in cycles
    )
    _print_rows(("id", "state", "schedule", "created", "modules"), rows)


def print_cycle(cycle: Cycle) -> None:
    say(f"sleep cycle {cycle.id}: {cycle.state}", "bold")
    say(f"{f'schedule {cycle.schedule}' if cycle.schedule else 'requested'}, {_time(cycle.created_at)}\n")
    rows = (
        (run.module, run.state, run.experiment, run.usage.evaluations, run.baseline_score, run.best_score, _gist(run))
        for run in cycle.runs
    )
    _print_rows(("module", "state", "experiment", "evals", "baseline", "best", "outcome"), rows)
    for run in cycle.runs:
        if _has_lines(run.reason):
            say(f"\n{run.module}: {run.reason}")
        if (challenger := run.challenger) and challenger.state in ("passed", "rejected", "untried"):
            outcome = one_line(challenger.reason, 400) if challenger.reason else "it passed its trial"
            say(f"\n{run.module}, version {challenger.number}: {outcome}")
            say(f"`evolutiond module versions {run.module} {challenger.number}` shows where it stands, and why.")


def print_schedules(schedules: Iterable[Schedule]) -> None:
    rows = (
        (
            each.name,
            f"{each.cron} ({each.timezone})" if each.cron else f"every {span_of(each.every_seconds or 0)}",
            _time(each.next_at, ZoneInfo(each.timezone)),
            ", ".join(each.modules or ["all active"]),
            _pairs(each.budget.model_dump(exclude_none=True)) or None,
            each.last_cycle,
            each.skipped,
        )
        for each in schedules
    )
    _print_rows(("name", "when", "next", "modules", "budget", "last cycle", "skipped"), rows)


def print_archive(entries: Sequence[Archived]) -> None:
    if not entries:
        say("none yet")
        return
    traits = list(dict.fromkeys(trait for each in entries for trait in each.traits))
    shown = None if any(each.lesson for each in entries) else -1  # The last column is the lesson.

    def row(entry: Archived) -> Sequence[object]:
        return entry.id, marked_score(entry.score, stale=entry.stale), *map(entry.traits.get, traits), entry.lesson

    _print_rows(("id", "score", *map(one_line, traits), "lesson")[:shown], (row(each)[:shown] for each in entries))


def print_diversity(diversity: Diversity) -> None:
    if diversity.mandate is None:
        say("The mandate has made no check yet.")
    else:
        _print_rows(("mandate", "value"), diversity.mandate.items())
    _print_pfv(diversity.pfv)
    say("")
    print_archive(diversity.archive)


def marked_score(score: float | None, *, stale: bool) -> str:
    return f"{number(score)} (stale)" if stale and score is not None else number(score)


def _print_pfv(pfv: Json | None) -> None:
    if pfv:
        say(f"\nPFV: {_pairs(pfv)}")


def _gist(run: ModuleRun) -> str:
    parts = ["see below" if _has_lines(run.reason) else run.reason]
    if done := run.consolidation:
        changes = f"{count_strategies(len(done.added))} added, {len(done.pruned)} pruned"
        crowned = "the start is champion" if run.best_score == run.baseline_score else "new champion"
        parts += [done.new_champion and crowned, f"not consolidated: {done.error}" if done.error else changes]
    return "; ".join(filter(None, [*parts, _challenger(run)]))


def _in_brief(run: ModuleRun) -> str:
    return f"{run.module} ({_challenger(run) or run.state})"


def _challenger(run: ModuleRun) -> str | None:
    if run.challenger:
        return f"version {run.challenger.number}: {run.challenger.state}"
    return "no new challenger" if run.state == "succeeded" else None


def _has_lines(reason: str | None) -> bool:
    return "\n" in (reason or "")


def _time(moment: datetime, zone: ZoneInfo | None = None) -> str:
    return f"{moment.astimezone(zone):%a %Y-%m-%d %H:%M:%S %Z}"


def _pairs(values: Json) -> str:
    return ", ".join(f"{key} {_cell(value)}" for key, value in values.items())


def _print_rows(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print_table(headings, ([_cell(value) for value in row] for row in rows), MAX_LESSON)


def _cell(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case float() | None:
            return number(value)
        case dict():
            return _pairs(value)
        case list():
            return json.dumps(value)
    return str(value)
