"""One candidate's runs in the sandbox. Each has a fresh copy of the task, so none can tamper with the next."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import TypeVar

from evolutiond.core.jobs import Worker
from evolutiond.core.records import Json
from evolutiond.workers.sandbox import Faults, Result, Sandbox

T = TypeVar("T")


class Trial:
    def __init__(self, payload: Json, worker: Worker) -> None:
        self.files: dict[str, str] = payload["files"]
        self.program: str = payload["program"]
        self.seed: int = payload["seed"]
        self._payload = payload
        self._worker = worker
        settings = worker.settings.sandbox
        self._sandbox = worker.keep(
            "sandbox",
            lambda: Sandbox(
                worker.task_folder(payload["task"]), settings, preload=payload["preload"], python=settings.python
            ),
        )

    @cached_property
    def is_start(self) -> bool:
        blobs, task = self._worker.blobs, self._payload["task"]
        return all(blobs.path(task[path]).read_bytes().decode() == text for path, text in self.files.items())

    def run(
        self,
        function: str,
        arguments: Json,
        timeout: float | None = None,
        *,
        start: bool = False,
        imports: bool = False,
        faults: Faults | None = None,
    ) -> Result:
        """`function` is `module:name` within this package. With `start`, the task has its own files.

        With `imports`, the evolved packages can be imported by name. A linter must not have them stand in for its own.
        """
        function = f"{__package__}.{function}"
        if imports and (roots := self._payload.get("roots")):
            arguments = {"roots": roots, "function": function, "arguments": arguments}
            function = f"{__package__}.harness:with_roots"
        return self._sandbox.run(
            function,
            arguments,
            timeout=timeout or self._payload["timeout"],
            files={} if start else self.files,
            hidden=self._payload["hidden"],
            seed=self.seed,
            faults=faults,
            cancelled=self._worker.cancelled,
        )

    def renamed(self, program: str) -> "Trial":
        """For a candidate of one file, which then lies beside the starting program and not over it."""
        return Trial(self._payload | {"program": program, "files": {program: self.files[self.program]}}, self._worker)

    def once(self, name: str, work: Callable[[], T]) -> T:
        """What `work` gave for the first of the experiment's candidates to ask."""
        return self._worker.keep((Trial, name), lambda: nullcontext(work()))
