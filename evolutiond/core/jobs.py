"""Work as plain data, and what the function that does it may use."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

from evolutiond.core.records import Json, Usage
from evolutiond.core.settings import Settings

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    """Stored before it is run, and run again after a crash, so all of it is JSON."""

    resource: str
    """`cpu`, `device` or `llm:ENDPOINT`. Each has its own limit on jobs at once."""
    function: str
    """`module:name` of a `(payload: Json, worker: Worker) -> Json`."""
    payload: Json
    memo: Json = field(default_factory=dict)
    """The search's own notes, which come back to it with the outcome."""
    if_lost: Json | None = None
    """The result, with a `reason` added, if the job keeps killing its workers. Without one the experiment fails."""


@dataclass(frozen=True)
class Reply:
    """One chat completion, without its reasoning field."""

    content: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    tokens_estimated: bool
    cost: float


class Meter:
    """Notes the replies that one job gets, so that they are paid for even if the job never reports them."""

    def __init__(self) -> None:
        self._replies: list[Reply] = []
        self._written_off = 0

    def count(self, reply: Reply) -> Reply:
        self._replies.append(reply)
        return reply

    def write_off(self) -> None:
        """The job's worker has died, so no outcome will report the replies so far."""
        self._written_off = len(self._replies)

    def charge(self, usage: Usage, *, told: bool = False) -> None:
        """A search that is told an outcome counts the calls of the attempt that gave it."""
        for reply in self._replies[: self._written_off if told else None]:
            usage.llm_calls += 1
            usage.llm_tokens += reply.prompt_tokens + reply.completion_tokens
            usage.cost += reply.cost


class Blobs(Protocol):
    """Files named by their SHA-256."""

    def put(self, data: bytes) -> str:
        """Returns once the data is durable."""

    def path(self, blob: str) -> Path:
        """In a job, the file lasts until the job ends."""


class Worker(Protocol):
    """A job's view of the worker that runs it, for one experiment.

    `cpu` and `llm` jobs run on threads and must keep users' code in the sandbox. `device` jobs run one at a
    time in a process that outlives them, so they may import torch and keep a model in a module's cache.
    `cpu` and `device` jobs may run on another machine, so a payload names blobs and never a path of the daemon's.
    """

    @property
    def settings(self) -> Settings: ...

    @property
    def blobs(self) -> Blobs: ...

    @property
    def device(self) -> str:
        """`auto` is never seen here: `cpu`, `cuda:0` and so on."""

    @property
    def cancelled(self) -> threading.Event: ...

    def task_folder(self, files: Mapping[str, str]) -> Path:
        """A folder with these files (path to blob), made once for the experiment. Do not write to it."""

    def keep(self, key: Hashable, open_resource: Callable[[], AbstractContextManager[T]]) -> T:
        """Opens a resource once for this experiment, and closes it when the experiment stops running."""

    def chat(self, endpoint: str, messages: Sequence[Json], *, seed: int | None = None, heat: float = 1.0) -> Reply:
        """Calls a configured endpoint from the daemon, within its concurrency and daily cap.

        `heat` multiplies the temperature, where the operator has set one.
        Raises `Unavailable` for an outage, a bad key or a spent quota, and `TaskError` for a refused request.
        """
