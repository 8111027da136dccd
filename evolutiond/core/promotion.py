"""What a kind's shadow trial is given, and what it finds."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from evolutiond.core.records import Json, Record
from evolutiond.core.spec import Section

OBJECTIVE = "objective"
"""The measure on which a challenger must be better. On every other it need only keep within a limit."""
MAX_CALL_BYTES = 16_384


class PromotionSettings(Section):
    significance: float = Field(default=0.01, ge=0.001, le=0.5)
    rounds: int = Field(default=40, ge=10, le=1000)
    """Each runs both programs once."""
    min_throughput: NonNegativeFloat = 0.95
    """A share of the champion's, as are the next two."""
    max_latency: PositiveFloat = 1.05
    max_memory: PositiveFloat = 1.10
    negligible_ms: NonNegativeFloat = 0.02
    """A call that takes no longer misses neither throughput nor latency: there, one more term is past any share."""
    min_resilience: float = Field(default=0.6, ge=0, le=1)
    max_errors_per_minute: int = Field(default=10, ge=0)
    max_quality_drop: NonNegativeFloat = 0.1
    """A share of the quality that was reported before."""
    mirrored_inputs: int = Field(default=500, ge=0, le=2000)
    """How many of the calls that applications have sampled a module keeps."""


class Loading(Record):
    """How an application loads a version's files."""

    format: Literal["python", "peft"] | None = None
    """None if no handle can follow it."""
    entry: str | None = None
    """The Python file to import."""
    smoke: str | None = None
    """A Python file whose `check(module)` must not raise."""


class Package(Loading):
    """A genome, with all else that it needs to run outside its task."""

    files: dict[str, str] = {}
    """Path to text."""
    blobs: dict[str, str] = {}
    """Path to the SHA-256 of a binary file."""


class Call(Section):
    """A recorded or mirrored input."""

    function: Annotated[str, Field(min_length=1, max_length=200)]
    args: list[object] = []
    kwargs: Json = {}
    expected: object = None
    """For the module's scorer. The program never sees it."""


class Contest(Record):
    champion: Package
    challenger: Package
    limits: PromotionSettings
    mirrored: str | None = None
    """A blob of the calls that applications have sampled, a JSON `Call` a line."""


class Check(Record):
    """One row of a verdict's evidence."""

    measure: str
    passed: bool | None
    """None if it was not measured, which `detail` explains."""
    detail: str
    champion: float | None = None
    challenger: float | None = None
    limit: float | None = None
    p_value: float | None = None
    pairs: int | None = None


def objections(checks: list[Check]) -> str:
    """Empty if the challenger has passed."""
    return "; ".join(f"{check.measure}: {check.detail}" for check in checks if check.passed is False)


def trial_report(checks: list[Check]) -> Json:
    """What a trial passes to `Ledger.update_report` before it ends."""
    missed = objections(checks)
    return {
        "checks": [check.model_dump() for check in checks],
        "verdict": f"The challenger misses on {missed}." if missed else "The challenger passes.",
        "summary": [
            {"measure": check.measure, "before": check.champion, "after": check.challenger}
            for check in checks
            if check.challenger is not None
        ],
    }
