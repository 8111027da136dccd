"""Keeps a handle on its module's champion, from a thread of its own."""

import logging
import math
import os
import threading
import time
import weakref
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from evolutiond.client.errors import ApiError, Unreachable
from evolutiond.client.live.reports import Reports
from evolutiond.client.live.source import Damaged, Source
from evolutiond.core.errors import TaskError
from evolutiond.core.versions import Release

log = logging.getLogger("evolutiond.live")

RETRY_SECONDS = 60
"""After which a version that did not load is tried again."""


class Stuck(Exception):
    """A version is still loading, in a thread that nothing can stop. Each further try would leave another."""


class Loader(Protocol):
    def load(self, folder: Path, release: Release, used: Collection[str]) -> object:
        """What to make calls on. If it raises, it has changed nothing. `used` are the functions called so far."""


@dataclass(frozen=True, slots=True)
class Serving:
    release: Release
    target: object
    earlier: object = None
    """The target that it replaced, unless that was rolled back."""


class Follower:
    """`handle.live`."""

    serving: Serving
    """Replaced in one assignment, which is the swap."""

    def __init__(self, source: Source, loader: Loader, poll_seconds: float) -> None:
        self.name, self._source, self._loader, self._poll_seconds = source.name, source, loader, poll_seconds
        self.used: set[str] = set()
        self._refused: tuple[Release | None, float] = (None, 0.0)
        self._complaint, self._away = "", False
        self.reports = Reports()
        try:
            self.serving = self._first()
        except BaseException:
            source.hang_up()
            raise
        self._start()
        _following.add(self)

    @property
    def version(self) -> int:
        return self.serving.release.version

    def report_quality(self, value: float, version: int | None = None) -> None:
        """More is better. For an outcome that is known only later, give the `version` that earned it."""
        self.reports.add_quality(version or self.version, value)

    def refresh(self) -> None:
        """Reports and follows now, and not at the next poll. Raises `Unreachable` or `ApiError`."""
        self._exchange(everything=True)

    def close(self) -> None:
        """Sends what is left to report. Calls go on, on the version that is loaded."""
        _following.discard(self)
        self._stopped.set()
        self._thread.join()
        with self._lock, suppress(Unreachable, ApiError):
            self._report(everything=True)
        self._source.hang_up()

    def _first(self) -> Serving:
        """The daemon is asked first, since the cached version may have been quarantined."""
        try:
            return self._load(self._source.daemon.release(self.name), None)
        except (Unreachable, ApiError, TaskError, OSError) as error:
            if (cached := self._source.cached()) is None:
                raise
            self._complain(error)
            return self._load(cached, None, fetch=False)

    def _load(self, release: Release, serving: Serving | None, *, fetch: bool = True) -> Serving:
        folder = self._source.folder(release, fetch=fetch)
        try:
            target = self._loader.load(folder, release, self.used.copy())
        except (Exception, SystemExit) as error:
            self.reports.add_load_error(release.version, error, serving.release.version if serving else None)
            raise TaskError(f"version {release.version} of {self.name!r} does not load: {error!r}") from error
        try:
            if fetch:
                self._source.remember(release)
        except OSError as error:
            self._complain(error)
        forward = serving is not None and serving.release.version < release.version
        return Serving(release, target, serving.target if serving and forward else None)

    def _start(self) -> None:
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._poll, name=f"evolutiond-live-{self.name}", daemon=True)
        self._thread.start()

    def _poll(self) -> None:
        while not self._stopped.wait(self._poll_seconds):
            try:
                self._exchange(everything=False)
            except Exception as error:
                self._complain(error)

    def _exchange(self, *, everything: bool) -> None:
        with self._lock:
            try:
                # A report is sent only once, lest its errors count twice. So first see that the daemon is there.
                self._follow()
                if self._report(everything=everything):
                    self._follow()
            except (Unreachable, ApiError):
                self._source.hang_up()
                raise
            if self._away:
                self._away, self._complaint = False, ""  # So that the next outage is logged too.
                log.info("%s: the daemon answers again", self.name)

    def _follow(self) -> None:
        release, (refused, until) = self._source.daemon.release(self.name), self._refused
        if release == refused and time.monotonic() < until:
            return
        self._refused = (None, 0.0)  # If it is promoted anew, it gets a new try and a new report.
        if release == self.serving.release:
            return
        try:
            self.serving = self._load(release, self.serving)
        except (TaskError, OSError) as error:
            # A download is worth repeating at once: it may be the way back from a bad version.
            pause = 0 if isinstance(error, Damaged) else RETRY_SECONDS
            self._refused = (release, math.inf if isinstance(error.__cause__, Stuck) else time.monotonic() + pause)
            self._complain(error)
        else:
            self._complaint = ""
            log.info("%s: now serving version %d", self.name, release.version)

    def _report(self, *, everything: bool) -> bool:
        reports = self.reports.take(self.version, everything=everything)
        for report in reports:
            self._source.daemon.report_health(self.name, report)
        return bool(reports)

    def _complain(self, error: Exception) -> None:
        """Once for each cause, and not once a second."""
        self._away |= isinstance(error, Unreachable)
        if str(error) != self._complaint:
            self._complaint = str(error)
            log.warning("%s: cannot follow the champion: %s", self.name, error)

    def _forked(self) -> None:
        self._source.forked()
        self.reports = Reports()  # The parent sends what it had.
        self._start()


def _follow_after_fork() -> None:
    """Threads do not survive a fork, and servers often fork their workers after the application is imported."""
    for follower in list(_following):
        follower._forked()


_following: weakref.WeakSet[Follower] = weakref.WeakSet()
os.register_at_fork(after_in_child=_follow_after_fork)
