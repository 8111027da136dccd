"""What an operator can do to modules and their strategies. Safe to call from any thread."""

import logging
import threading
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from evolutiond.core.errors import TaskError
from evolutiond.core.heritage import ErrorSignature, Heritage
from evolutiond.core.modules import MAX_STRATEGIES, Bundle, Imported, Memory, Module, SharedStrategy, Strategy
from evolutiond.core.promotion import Package
from evolutiond.core.records import Json
from evolutiond.core.settings import SleepSettings
from evolutiond.core.steering import Order, Steering
from evolutiond.core.suggest import did_you_mean
from evolutiond.core.versions import Contents, Version
from evolutiond.daemon.admission import Admission, Invalid, check_name, check_paths, digest, invalid, require_blob
from evolutiond.daemon.consolidation import consolidate
from evolutiond.daemon.promotion import Promotions
from evolutiond.evolution.consolidation import in_order, strategy_id
from evolutiond.protocol import Experiment
from evolutiond.store.errors import Conflict, NotFound
from evolutiond.store.store import Store
from evolutiond.store.versions import VersionRows

log = logging.getLogger(__name__)

_STRATEGIES = ["strategies"]
_NOT_IN_THE_SCORE = ("name", "seed", "budget", "priority", "promote", "promotion")
_LATEST_VERSIONS = 5
_MOST_MISSES = 2
"""A prompt has room for few failures, and the search's own must keep a place."""


class Modules:
    def __init__(self, store: Store, admission: Admission, settings: SleepSettings) -> None:
        self._store = store
        self._admission = admission
        self._settings = settings
        self.remembering = threading.Lock()
        """Held from reading a memory to writing it back."""
        self.versions = VersionRows(store.database)
        self.promotions = Promotions(self.versions, admission.settings.promotion)
        for name in self.versions.modules_without():
            try:
                self._found(name)
            except (Invalid, TaskError, OSError) as error:
                log.warning("module %s has no version until its task is mended: %s", name, error)

    def create(self, document: Json) -> Module:
        with self._store.collector.pinned():
            return self._found(self._store.modules.create(*self._admit(document)).name)

    def replace_task(self, name: str, document: Json) -> Module:
        """The memory stays. If the task's digest changes, all the scores in it become stale."""
        kind = self._store.modules.get(name).kind
        if document.get("kind") != kind:
            raise invalid("kind", f"module {name!r} is of the kind {kind}, and its strategies fit no other")
        with self._store.collector.pinned():
            self._store.modules.replace_task(*self._admit({**document, "name": name}))
            return self._found(name)

    def delete(self, name: str) -> None:
        with self.remembering:
            self._store.modules.delete(name)
        self._store.collector.try_to_sweep()

    def consolidate(self) -> None:
        """Takes in the results of every run that has stopped since this was last done."""
        with self.remembering:
            for link in self._store.runs.unsettled():
                consolidate(self._store, self._admission, self._settings, link, self._enter)

    def heritage(self, name: str) -> Heritage:
        """For the next run: without the genomes that are barred, and with the reasons for the latest misses."""
        heritage = self._store.modules.memory(name, Heritage.model_fields).heritage()
        with self.versions.reading(name) as history:
            versions, barred = history.having(), history.barred()
        for specimens in (heritage.strategies, heritage.stones):
            specimens[:] = [each for each in specimens if strategy_id(each.files, each.blobs) not in barred]
        missed = [each for each in versions[::-1][:_LATEST_VERSIONS] if each.state in ("rejected", "quarantined")]
        reasons = [f"a winner that was then {each.state}: {each.reason}" for each in missed[:_MOST_MISSES]]
        heritage.errors[:0] = [ErrorSignature(signature=reason, example=reason, count=1) for reason in reasons]
        return heritage

    def strategies(self, name: str) -> list[Strategy]:
        """Those that are barred come last."""
        with self.versions.reading(name) as history:
            barred = history.barred()
        strategies = self._stored(name)
        for strategy in strategies:
            strategy.barred_by = barred.get(strategy.id)
        return sorted(strategies, key=lambda each: each.id in barred)

    def champion(self, name: str) -> Strategy:
        if champion := self._store.modules.memory(name, _STRATEGIES).champion:
            return champion
        number = self._store.modules.get(name).version
        start = self.versions.contents(name, number).strategy if number else None
        if start is None or not (start.files or start.blobs):
            raise NotFound(f"module {name!r} has no champion with files: no challenger has been promoted yet")
        return start.model_copy(update={"champion": True})

    def forget(self, name: str, strategy: str) -> None:
        with self.remembering:
            known = self._stored(name)
            kept = [each for each in known if each.id != strategy]
            if len(kept) == len(known):
                raise NotFound(f"module {name!r} has no strategy {strategy[:200]!r}")
            if any(each.champion and each.id == strategy for each in known):
                raise Conflict(f"strategy {strategy} is the champion of {name!r}, and only a promotion can replace it")
            self._store.modules.write_memory(name, Memory(strategies=kept), _STRATEGIES)

    def export_strategies(self, name: str) -> Bundle:
        """Without those that are barred, of whose faults another daemon would know nothing."""
        sound = [each for each in self.strategies(name) if each.barred_by is None]
        shared = [each.model_dump(include=set(SharedStrategy.model_fields)) for each in sound]
        return Bundle.model_validate({"format": 1, "kind": self._store.modules.get(name).kind, "strategies": shared})

    def import_strategies(self, name: str, bundle: Bundle) -> Imported:
        """All or none. A stranger's score crowns nothing: each is stale until a run has scored it."""
        with self.remembering, self._store.collector.pinned():
            module = self._store.modules.get(name)
            if bundle.kind != module.kind:
                raise invalid("kind", f"these strategies are of the kind {bundle.kind[:80]!r}, not {module.kind!r}")
            return self._remember(name, self._strategies_of(bundle, module))

    def add_strategy(self, name: str, files: dict[str, str]) -> Imported:
        """The operator's own program, checked as a candidate is. It has no score until a run gives it one."""
        module, task_files = self._store.modules.task(name)
        kind, task = self._admission.task(module.spec, task_files)
        if kind.check_order is None or kind.shadow is None:
            raise Conflict(f"a module of kind {module.kind} takes no hand-written strategies")
        kind.check_order(task, Order(steering=Steering(id=0, type="candidate"), files=files), None)
        given = self.champion(name).files | files
        whole = {path: given.get(path, text) for path, text in kind.shadow.start(task).files.items()}
        own = {"id": strategy_id(whole, {}), "merit": 0, "confirmed_at": datetime.now(UTC)}
        with self.remembering:
            return self._remember(
                name, [Strategy.model_validate({"files": whole, "stale": True, "untried": True, **own})]
            )

    def _stored(self, name: str) -> list[Strategy]:
        return in_order(self._store.modules.memory(name, _STRATEGIES).strategies)

    def _remember(self, name: str, strategies: list[Strategy]) -> Imported:
        known = {each.id: each for each in self._stored(name)}
        given = {each.id: each for each in strategies}
        merged = given | known
        if len(merged) > MAX_STRATEGIES:
            raise invalid("strategies", f"the module would have {len(merged):,}; the limit is {MAX_STRATEGIES:,}")
        self._store.modules.write_memory(name, Memory(strategies=list(merged.values())), _STRATEGIES)
        return Imported(added=[each for each in given if each not in known], known=[e for e in given if e in known])

    def _found(self, name: str) -> Module:
        """Version 1 is the champion that an earlier release has stored, or else the start."""
        module, files = self._store.modules.task(name)
        kind, task = self._admission.task(module.spec, files)
        if module.version:
            return module
        with self._store.collector.pinned():
            first = self._store.modules.memory(name, _STRATEGIES).champion
            if first is None and kind.shadow:
                start = kind.shadow.start(task)
                own = {"id": strategy_id(start.files, start.blobs), "merit": 0, "confirmed_at": module.created_at}
                first = Strategy.model_validate({**dict(start), **own})
            if first:
                self.promotions.found(name, self._contents(module.spec, files, first))
        return self._store.modules.get(name)

    def _enter(self, name: str, run: Experiment, winner: Strategy) -> Version | None:
        contents = self._contents(run.spec, self._store.experiments.files(run.id), winner)
        return self.promotions.enter(name, contents, run.baseline_score)

    def _contents(self, spec: Json, files: Mapping[str, str], strategy: Strategy) -> Contents:
        kind, task = self._admission.task(spec, files)
        bare = Package(files=strategy.files, blobs=strategy.blobs)
        return Contents(strategy=strategy, package=kind.shadow.package(task, strategy) if kind.shadow else bare)

    def _admit(self, document: Json) -> tuple[Json, dict[str, str], str]:
        if isinstance(name := document.get("name"), str):
            check_name(name)
        _, files = self._admission.admit(document)
        spec = {key: value for key, value in document.items() if key != "files"}
        scored_by = {key: value for key, value in spec.items() if key not in _NOT_IN_THE_SCORE}
        return spec, files, digest({**scored_by, "files": files})

    def _strategies_of(self, bundle: Bundle, module: Module) -> list[Strategy]:
        spec, now = self._admission.parse(module.spec), datetime.now(UTC)
        strategies = []
        for index, shared in enumerate(bundle.strategies):
            field = f"strategies.{index}"
            if not (shared.files or shared.blobs):
                raise invalid(field, "has neither files nor blobs")
            check_paths(field, [*shared.files, *shared.blobs])
            for path, blob in shared.blobs.items():
                require_blob(f"{field}.blobs.{path}", blob, self._store.blobs)
            merit = 0 if shared.score is None else spec.merit(shared.score)
            own = {"id": strategy_id(shared.files, shared.blobs), "merit": merit}
            strategies.append(Strategy(**dict(shared), **own, confirmed_at=now, stale=True, untried=True))
        return strategies


def require_modules(store: Store, names: Sequence[str] | None) -> None:
    known = store.modules.activity()
    for name in names or ():
        if name not in known:
            raise invalid("modules", f"there is no module {name[:200]!r}{did_you_mean(name, known)}")


def active_modules(store: Store, names: Sequence[str] | None) -> list[str]:
    """Those of these that are active; without names, all that are."""
    activity = store.modules.activity()
    return [name for name in dict.fromkeys(names or activity) if activity.get(name)]
