"""What a lasting daemon does by itself: consolidation, trials, sleep cycles, schedules and retention."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from evolutiond.core.cycles import Cycle, CycleRequest
from evolutiond.daemon.modules import active_modules, require_modules
from evolutiond.daemon.schedules import fire_due, follow_clock_back
from evolutiond.daemon.service import Service
from evolutiond.daemon.sleep_cycle import SleepCycles
from evolutiond.daemon.trials import Trials
from evolutiond.store.errors import Conflict, StoreUnavailable
from evolutiond.store.retention import expire_raw_logs

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
RETENTION_SECONDS = 3600
AFTER_ERROR_SECONDS = 5
DAY_SECONDS = 24 * 3600


class Keeper:
    """Its threads end when the service stops."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._store = service.store
        self._cycles = SleepCycles(service)
        self._trials = Trials(service)
        self._threads: list[threading.Thread] = []
        self._last_tick: datetime | None = None

    def start(self) -> None:
        for name, chore in (("sleep-cycles", self._tick), ("retention", self._expire)):
            self._threads.append(threading.Thread(target=self._repeat, args=[chore], name=name, daemon=True))
            self._threads[-1].start()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def request_cycle(self, request: CycleRequest) -> Cycle:
        if not self._threads:
            raise Conflict("this daemon ends with the command that started it; sleep cycles need `evolutiond serve`")
        require_modules(self._store, request.modules)
        active = active_modules(self._store, request.modules)
        if inactive := [name for name in request.modules or () if name not in active]:
            raise Conflict(f"module {inactive[0]!r} is not active")
        if not active:
            idle = next(iter(self._store.modules.activity()), None)
            command = f"activate {idle}" if idle else "add TASK"
            raise Conflict(f"there is no active module; `evolutiond module {command}` makes one")
        return self._store.cycles.create(active, request.budget)

    def _repeat(self, chore: Callable[[], float]) -> None:
        """A chore returns how long it can rest."""
        rest = 0.0
        while not self._service.stopping.wait(rest):
            try:
                rest = chore()
            except StoreUnavailable as outage:
                rest = outage.retry_seconds or AFTER_ERROR_SECONDS
            except Exception:
                log.exception("%s met an internal error", threading.current_thread().name)
                rest = AFTER_ERROR_SECONDS

    def _tick(self) -> float:
        store = self._store
        self._service.modules.consolidate()
        self._trials.step()
        now = datetime.now(UTC)
        due = store.schedules.due(now)
        # A cycle that is about to end does so first, or its schedule would skip a turn.
        if (cycles := store.cycles.open()) and self._cycles.step(cycles, wanted=bool(due)):
            return 0
        fire_due(store, due, now)
        if self._last_tick is None or now < self._last_tick:
            follow_clock_back(store, now)
        self._last_tick = now
        return 0 if due else TICK_SECONDS

    def _expire(self) -> float:
        kept_seconds = self._service.settings.telemetry.raw_log_days * DAY_SECONDS
        expire_raw_logs(self._store.database, time.time() - kept_seconds, self._service.stopping)
        return RETENTION_SECONDS
