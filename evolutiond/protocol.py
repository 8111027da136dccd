"""What the daemon and its clients agree on, beyond the records in `core`."""

import unicodedata
from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator

from evolutiond.core.heritage import Specimen, scalars
from evolutiond.core.records import Json, Record, State, Usage
from evolutiond.core.spec import Budget, Section
from evolutiond.core.steering import MAX_CANDIDATE_CHARACTERS, MAX_HINT_CHARACTERS

MIB = 2**20
MAX_BODY_BYTES = 32 * MIB
MAX_BLOB_BYTES = 256 * MIB
MAX_FILES = 5_000
MAX_PATH_BYTES = 1_024
MAX_NAME_BYTES = 255
MAX_PAGE = 1_000
MAX_WAITING_CYCLES = 100

FINISHED: frozenset[State] = frozenset({"succeeded", "failed", "cancelled"})

T = TypeVar("T")


class Experiment(Record):
    id: str
    name: str
    kind: str
    state: State
    generation: int
    evaluations: int
    baseline_score: float | None
    """The score of the starting point."""
    best_score: float | None
    """The score of the champion."""
    error: str | None
    """Why it failed or is paused."""
    retrying: bool
    """It is paused by an outage, and will resume by itself."""
    champion_id: int | None
    created_at: datetime
    usage: Usage
    spec: Json
    """The submitted document without its files, and with its defaults resolved."""
    challenger_passed: bool | None = None
    """For a shadow trial that has given its verdict, whether the challenger passed."""


class Measure(Record):
    measure: str
    before: float | None
    after: float | None


class Sample(Record):
    prompt: str
    before: str
    after: str


class Report(Experiment):
    """Each kind adds fields of its own."""

    model_config = ConfigDict(extra="allow")

    summary: list[Measure] = Field(default=[])
    verdict: str | None = None
    samples: list[Sample] = Field(default=[])


class Event(Record):
    id: int
    """Counts from 1 within its experiment."""
    type: str
    data: Json


class Archived(Record):
    """A specimen in an archive, without its files and vectors."""

    id: str
    """Its genome's id or, if it came from an earlier run, a digest of its files, as for a strategy."""
    genome: int | None
    """None if it came from an earlier run."""
    score: float | None
    stale: bool
    lesson: str
    traits: Json
    """Such as `novelty`, `complexity` and `pfv`."""

    @classmethod
    def of(cls, specimen: Specimen, entry_id: str) -> "Archived":
        traits = {key: value for key, value in specimen.traits.items() if key != "vector"}
        return cls.model_validate({**dict(specimen), "id": entry_id, "traits": scalars(traits)})


class Diversity(Record):
    mandate: Json | None
    """The mandate's state. None until the search has recorded one."""
    archive: list[Archived]
    """The distant genomes that can come back when diversity is critical."""
    pfv: Json | None
    """How well the PFV network did on lineages that it was not trained on."""


class Page(BaseModel, Generic[T]):  # No Record: pydantic fails to find the docstrings of a generic model.
    items: list[T]
    next: str | None = Field(default=None, description="Pass this as `after` for the next page.")


class BlobName(Section):
    blob: str = Field(pattern=r"^[0-9a-f]{64}$")
    """The SHA-256 of a file sent to `PUT /v1/blobs`."""


class Resumption(Section):
    budget: Budget | None = None
    """Limits to change. The others stay, and null removes one."""


class Hint(Section):
    text: str = Field(max_length=MAX_HINT_CHARACTERS)


class OwnFiles(Section):
    files: dict[str, str] = Field(min_length=1)
    """Path to text. The files that are left out are the parent's, which for a strategy is the champion."""

    @field_validator("files")
    @classmethod
    def _within_the_limit(cls, files: dict[str, str]) -> dict[str, str]:
        if sum(map(len, files.values())) > MAX_CANDIDATE_CHARACTERS:
            raise ValueError(f"a candidate may have {MAX_CANDIDATE_CHARACTERS:,} characters in all")
        return files


class Candidate(OwnFiles):
    parent: int | None = Field(default=None, ge=0, lt=2**31)
    """By default the champion."""


class Controls(Record):
    """Why the experiment would refuse each. None means that it takes it."""

    hint: str | None
    candidate: str | None


class Example(Record):
    name: str
    kind: str
    about: str


class Finding(Record):
    """What one of the doctor's checks found."""

    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    mend: str | None = None
    """What to do about it."""

    @classmethod
    def ok(cls, check: str, detail: str) -> "Finding":
        return cls(check=check, status="ok", detail=detail)

    @classmethod
    def warning(cls, check: str, detail: str, mend: str) -> "Finding":
        return cls(check=check, status="warning", detail=detail, mend=mend)

    @classmethod
    def failed(cls, check: str, cause: str | Exception, mend: str) -> "Finding":
        return cls(check=check, status="failed", detail=str(cause), mend=mend)


class FieldError(Record):
    field: str
    message: str


class Problem(Record):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldError] = Field(default=[])


def check_task_path(path: str) -> str:
    """Raises ValueError unless the path can only mean a file inside the folder that it is joined to."""
    encoded = path.encode(errors="replace")
    if len(encoded) > MAX_PATH_BYTES or max(map(len, encoded.split(b"/"))) > MAX_NAME_BYTES:
        raise ValueError(f"a path may have {MAX_PATH_BYTES} bytes, and each name in it {MAX_NAME_BYTES}")
    names = path.split("/")
    if "\\" in path or any(name in ("", ".", "..") for name in names):
        raise ValueError(f"{path!r} must be a path inside the task folder, with / between names and no . or ..")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in path):
        raise ValueError(f"{path!r} has a control character, or is not UTF-8")
    return path
