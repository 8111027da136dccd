"""How a module's title changes hands. Each method is one transaction, and is safe to call from any thread."""

import logging
import time
from datetime import UTC, datetime
from statistics import fmean

from evolutiond.core.modules import Module
from evolutiond.core.promotion import MAX_CALL_BYTES, PromotionSettings, objections
from evolutiond.core.versions import (
    MAX_REASON,
    Contents,
    HealthReport,
    Manifest,
    Rollback,
    Signals,
    Verdict,
    Version,
    VersionState,
)
from evolutiond.daemon.admission import invalid
from evolutiond.evolution import health
from evolutiond.store.errors import Conflict
from evolutiond.store.versions import History, VersionRows

log = logging.getLogger(__name__)


class Promotions:
    def __init__(self, versions: VersionRows, settings: PromotionSettings) -> None:
        self._versions = versions
        self._settings = settings

    def limits(self, module: Module) -> PromotionSettings:
        return PromotionSettings.model_validate(self._settings.model_dump() | module.spec.get("promotion", {}))

    def found(self, name: str, contents: Contents) -> None:
        """Makes this version 1 and champion, of a module that has no version."""
        with self._versions.writing(name) as history:
            if not history.having():
                _crown(history, history.add(contents))

    def enter(self, name: str, contents: Contents, start_score: float | None) -> Version | None:
        """Makes a run's winner a challenger, unless a trial could tell nothing new. A repeat changes nothing."""
        digest, strategy = Manifest.of(contents.package).hashed(), contents.strategy
        self._score_start(name, start_score, strategy.task_digest)
        with self._versions.reading(name) as history:
            known = [each for each in history.having() if each.strategy == strategy.id]
            for twin in (each for each in known if each.digest == digest):
                if twin.experiment == strategy.experiment:
                    return twin
                if twin.turned_down or twin.state in ("champion", "trial") or _is_current(twin.verdict, history.module):
                    return None
            if any(each.state == "quarantined" for each in known):
                return None
        with self._versions.writing(name) as history:
            return history.add(contents)

    def _score_start(self, name: str, score: float | None, task_digest: str | None) -> None:
        """While the start is champion, and no run had scored it."""
        with self._versions.reading(name) as history:
            champion = history.champion()
        if champion and champion.score is None and score is not None:
            with self._versions.writing(name) as history:
                current = history.get(champion.number)
                history.save(current.model_copy(update={"score": score, "task_digest": task_digest}))
                history.summarize()

    def conclude(self, name: str, tried: Version, outcome: Verdict | str) -> None:
        """`outcome` is the verdict, or why the trial gave none."""
        with self._versions.writing(name) as history:
            if tried.trial and isinstance(outcome, Verdict):
                history.mark_trial(tried.trial, passed=outcome.passed)
            version = history.get(tried.number)
            if (version.state, version.trial) != ("trial", tried.trial):
                return  # An operator came first.
            if isinstance(outcome, str):
                _move(history, version, "untried", outcome)
            elif not _is_current(outcome, history.module):
                _try_again(history, version)
            elif not outcome.passed:
                _move(history, version.model_copy(update={"verdict": outcome}), "rejected", objections(outcome.checks))
            else:
                for earlier in history.having("passed"):
                    _move(history, earlier, "superseded")
                version = _move(history, version.model_copy(update={"verdict": outcome}), "passed")
                if history.module.spec.get("promote") == "auto":
                    _crown(history, version)

    def promote(self, name: str, number: int, *, force: bool = False) -> Version:
        with self._versions.writing(name) as history:
            version = history.get(number)
            if version.state == "champion":
                return version
            if not force and version.state != "passed":
                raise Conflict(
                    f"version {number} has not passed: its state is {version.state}; `--force` promotes it anyway"
                )
            if not force and not _is_current(version.verdict, history.module):
                raise Conflict(
                    f"version {number} passed before the task was changed; "
                    f"`evolutiond module retry {name} {number}` tries it again, and `--force` promotes it anyway"
                )
            history.contents(number)  # It must still have its files.
            return _crown(history, version)

    def reject(self, name: str, number: int, reason: str) -> Version:
        with self._versions.writing(name) as history:
            return _move(history, _in_state(history, number, "trial", "passed", "untried"), "rejected", reason)

    def retry(self, name: str, number: int) -> Version:
        with self._versions.writing(name) as history:
            version = _in_state(history, number, "passed", "rejected", "untried", "superseded")
            history.contents(number)
            return _try_again(history, version)

    def roll_back(self, name: str, request: Rollback) -> Version:
        with self._versions.writing(name) as history:
            champion = history.champion()
            if request.version not in (None, history.module.version):
                raise Conflict(f"version {request.version} is not the champion of {name!r}")
            if champion is None or (previous := _previous(history, champion)) is None:
                raise Conflict(f"module {name!r} has no earlier champion to go back to")
            return _restore(history, champion, previous, request.reason, Signals())

    def take_report(self, name: str, report: HealthReport) -> None:
        """Rolls back in the same transaction, so that it waits for no thread of the daemon's."""
        samples = [sample.model_dump_json(exclude_defaults=True) for sample in report.samples]
        if any(len(sample.encode()) > MAX_CALL_BYTES for sample in samples):
            raise invalid("samples", f"each may have at most {MAX_CALL_BYTES:,} bytes of JSON")
        with self._versions.writing(name) as history:
            version, limits = history.get(report.version), self.limits(history.module)
            if samples and limits.mirrored_inputs:
                history.mirror(list(dict.fromkeys(history.mirrored() + samples))[-limits.mirrored_inputs :])
            now = time.time()
            signals = health.take_in(history.signals(version.number), report, limits, now)
            history.save(_with_health(version, report, signals), signals)
            if version.state != "champion" or (previous := _previous(history, version)) is None:
                return
            # An application that can load no version says nothing about this one.
            if report.load_error and report.serving == previous.number:
                cause: str | None = f"an application could not load it: {report.load_error}"
            elif (cause := health.alarm(signals, limits)) and report.errors and report.last_error:
                cause += f"; the last was {report.last_error}"
            if cause:
                _restore(history, version, previous, cause, health.handed_back(signals, limits, now))

    def forget_inputs(self, name: str) -> None:
        with self._versions.writing(name) as history:
            history.mirror([])


def _is_current(verdict: Verdict | None, module: Module) -> bool:
    return verdict is not None and verdict.holds_for(module)


def _in_state(history: History, number: int, *states: VersionState) -> Version:
    if (version := history.get(number)).state not in states:
        raise Conflict(f"the state of version {number} is {version.state}, and must be one of {', '.join(states)}")
    return version


def _previous(history: History, champion: Version) -> Version | None:
    others = [each for each in history.having("retired") if each.digest != champion.digest]
    return max(others, key=lambda each: each.promoted_at or each.created_at, default=None)


def _move(history: History, version: Version, state: VersionState, reason: str | None = None) -> Version:
    change = {"state": state, "reason": reason and reason[:MAX_REASON], "changed_at": datetime.now(UTC)}
    version = history.save(version.model_copy(update=change))
    history.summarize()
    log.info("module %s, version %d: %s", history.module.name, version.number, state)
    return version


def _try_again(history: History, version: Version) -> Version:
    return _move(history, version.model_copy(update={"trial": None, "verdict": None}), "trial")


def _crown(history: History, version: Version, signals: Signals | None = None) -> Version:
    if holder := history.champion():
        signals = health.handed_on(history.signals(holder.number))
        _move(history, holder, "retired")
    version = history.save(version.model_copy(update={"promoted_at": datetime.now(UTC)}), signals)
    version = _move(history, version, "champion")
    for waiting in history.having("passed"):  # It beat a champion that is no longer there.
        _try_again(history, waiting)
    return version


def _restore(history: History, champion: Version, previous: Version, reason: str, signals: Signals) -> Version:
    log.warning("module %s: version %d is rolled back: %r", history.module.name, champion.number, reason)
    # The same files can have several numbers, and a later rollback or trial must bring none of them back.
    for twin in history.having():
        if twin.digest == champion.digest and twin.state != "quarantined":
            _move(history, twin, "quarantined", reason)
    return _crown(history, previous, signals)


def _with_health(version: Version, report: HealthReport, signals: Signals) -> Version:
    known = version.health
    known.errors += report.errors + report.earlier_errors
    known.last_error, known.load_error = report.last_error or known.last_error, report.load_error or known.load_error
    known.quality_values += len(report.quality)
    known.quality = fmean(signals.quality) if signals.quality else known.quality
    return version
