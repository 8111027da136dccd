"""A module's versions: its champion, those before it, and its challengers."""

import hashlib
import json
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field

from evolutiond.core.modules import Module, Strategy
from evolutiond.core.promotion import OBJECTIVE, Call, Check, Loading, Package
from evolutiond.core.records import Record
from evolutiond.core.spec import Section

MAX_REASON = 2_000
MAX_QUALITY_VALUES = 1_000
MAX_SAMPLES = 100

VersionState = Literal["trial", "passed", "rejected", "untried", "superseded", "champion", "retired", "quarantined"]
_Number = Annotated[int, Field(ge=1, lt=2**31)]
_Count = Annotated[int, Field(ge=0, le=10**12)]


class Verdict(Record):
    passed: bool
    against: int | None
    """The number of the champion that it met."""
    task_digest: str
    checks: list[Check]
    at: datetime

    def holds_for(self, module: Module) -> bool:
        """It is about today's champion and today's task."""
        return (self.against, self.task_digest) == (module.version, module.task_digest)


class Health(Record):
    """What applications have reported of one version."""

    errors: int = 0
    last_error: str | None = None
    load_error: str | None = None
    quality: float | None = None
    """The mean of the latest values."""
    quality_values: int = 0


class Trial(Record):
    experiment: str
    against: int
    task_digest: str


class Version(Record):
    number: int
    """Counts from 1 within the module."""
    state: VersionState
    strategy: str
    """The id of its genome."""
    digest: str
    """Of all that an application gets."""
    score: float | None = None
    task_digest: str | None = None
    """Of the task on which it got that score."""
    experiment: str | None = None
    """The run that found it."""
    created_at: datetime
    promoted_at: datetime | None = None
    changed_at: datetime | None = None
    """When it last changed its state."""
    reason: str | None = None
    """Why it was rejected, untried or quarantined."""
    trial: Trial | None = None
    """The latest."""
    verdict: Verdict | None = None
    health: Health = Health()

    def is_stale(self, module: Module) -> bool:
        """Its score is from an earlier task."""
        return self.task_digest not in (None, module.task_digest)

    @property
    def barred(self) -> bool:
        """It has a fault, and is not merely no better. No run starts from it again."""
        missed = [check.measure for check in self.verdict.checks if check.passed is False] if self.verdict else []
        return self.state == "quarantined" or (self.state == "rejected" and missed != [OBJECTIVE])

    @property
    def turned_down(self) -> bool:
        """By an operator, and not by its trial."""
        return self.state == "rejected" and (self.verdict is None or self.verdict.passed)


class Contents(Record):
    strategy: Strategy
    package: Package


class Manifest(Loading):
    files: dict[str, str]
    """Path to SHA-256."""

    @classmethod
    def of(cls, package: Package) -> Self:
        hashes = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in package.files.items()}
        return cls(**package.model_dump(include=set(Loading.model_fields)), files=hashes | package.blobs)

    def hashed(self) -> str:
        manifest = self.model_dump(include=set(Manifest.model_fields))
        return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


class Release(Manifest):
    """The champion, as a handle needs to know it."""

    version: int
    digest: str = Field(pattern=r"^[0-9a-f]{64}$")


class Promotion(Section):
    force: bool = False
    """Promotes a version that has not passed against today's champion."""


class Rejection(Section):
    reason: str = Field(default="an operator rejected it", max_length=MAX_REASON)


class Rollback(Section):
    version: _Number | None = None
    """The champion that is meant, so that a request that is sent twice goes back only once."""
    reason: str = Field(default="an operator rolled it back", max_length=MAX_REASON)


class HealthReport(Section):
    """What a handle has seen of one version since its last report."""

    version: _Number
    errors: _Count = 0
    """Calls that raised within the last minute."""
    earlier_errors: _Count = 0
    """Calls that raised before that, while the daemon was away."""
    last_error: str | None = Field(default=None, max_length=MAX_REASON)
    load_error: str | None = Field(default=None, max_length=MAX_REASON)
    serving: _Number | None = None
    """With `load_error`, the version that the handle has kept."""
    quality: list[Annotated[float, Field(ge=-1e100, le=1e100)]] = Field(
        default=[], max_length=MAX_QUALITY_VALUES, fail_fast=True
    )
    """More is better."""
    samples: list[Call] = Field(default=[], max_length=MAX_SAMPLES, fail_fast=True)


class Signals(Record):
    """The latest of what was reported, from which a rollback is decided."""

    errors: dict[int, int] = {}
    """Counts by the second in which they came in."""
    quality: list[float] = []
    baseline: list[float] = []
    """Earlier values of the quality, beginning with those of the champion before."""
    excused_until: float = 0
    """Before this time, errors roll nothing back: they may be those for which this version was restored."""
