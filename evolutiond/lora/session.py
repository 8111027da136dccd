"""What a device worker keeps for one experiment between its jobs."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel
from safetensors.torch import load, save

from evolutiond.core.errors import Cancelled
from evolutiond.core.jobs import Worker
from evolutiond.core.records import Json
from evolutiond.lm.datasets import Example
from evolutiond.lm.loading import ModelSource, resident_model
from evolutiond.lora.cma_es import CmaES
from evolutiond.lora.data import Splits, load_splits
from evolutiond.lora.natural_es import NaturalES, contrasts
from evolutiond.lora.rewards.scorer import Scorer
from evolutiond.lora.spaces import Space
from evolutiond.lora.spec import LoraSpec
from evolutiond.lora.state import Line
from evolutiond.lora.validation import Assessment, Limits

Strategy = NaturalES | CmaES


class Calibration(BaseModel):
    """What is measured once, on the starting model."""

    texts: list[tuple[list[int], list[int]]]
    """Training prompts, with their references or the start's own completions."""
    limits: Limits
    selection: Assessment
    test: Assessment


@dataclass
class _Memory:
    splits: Splits | None = None
    calibration: Calibration | None = None
    space: tuple[str, Space] | None = None
    strategy: tuple[tuple[str, int], Strategy] | None = None


class Session:
    """One job's view. All that it remembers can be read again from blobs, so any worker can take any job."""

    spec_type = LoraSpec

    def __init__(self, payload: Json, worker: Worker) -> None:
        self.payload, self.worker = payload, worker
        self.spec = spec = self.spec_type.model_validate(payload["spec"])
        self.generation: int = payload["generation"]
        self._memory = worker.keep(_Memory, lambda: nullcontext(_Memory()))
        self.lm = resident_model(ModelSource(spec.model, spec.revision, spec.dtype, worker.device))
        limit = self.calibration.limits.surprise if payload["calibration"] else None
        self.scorer = Scorer(self.lm, spec, payload["files"], worker, limit)

    @property
    def splits(self) -> Splits:
        self._memory.splits = self._memory.splits or self.read_splits()
        return self._memory.splits

    @cached_property
    def train(self) -> list[Example]:
        """The rows that the search draws from."""
        return self.splits.train

    def read_splits(self) -> Splits:
        return load_splits(self.spec, self.payload["files"], self.worker.blobs)

    @cached_property
    def calibration(self) -> Calibration:
        if self._memory.calibration is None:
            text = self.worker.blobs.path(self.payload["calibration"]).read_bytes()
            self._memory.calibration = Calibration.model_validate_json(text)
        return self._memory.calibration

    @cached_property
    def line(self) -> Line:
        return Line.model_validate(self.payload["line"])

    @cached_property
    def space(self) -> Space:
        if self._memory.space is None or self._memory.space[0] != self.line.space:
            self._memory.space = (
                self.line.space,
                Space.load(self.worker.blobs.path(self.line.space), self.worker.device),
            )
        return self._memory.space[1]

    def check(self) -> None:
        if self.worker.cancelled.is_set():
            raise Cancelled

    def seed(self, *purpose: int) -> int:
        return int(np.random.default_rng([self.spec.seed, *purpose]).integers(2**62))

    def new_strategy(self, dimensions: int, sigma: float) -> Strategy:
        search, size, device = self.spec.search, self.spec.population.size, self.worker.device
        adaptive = search.sigma is None
        if search.algorithm == "cma":
            return CmaES(dimensions, size, sigma, device, adaptive=adaptive, covariance=search.covariance)
        design = contrasts(size, mirrored=search.algorithm == "es")
        return NaturalES(dimensions, design, sigma, device, adaptive=adaptive, wide=adaptive and self.spec.generates)

    def take_strategy(self) -> Strategy:
        """The line's strategy. It leaves the memory until it is saved, so a job that fails leaves no half state."""
        remembered, self._memory.strategy = self._memory.strategy, None
        if remembered and remembered[0] == (self.line.checkpoint, self.line.retreats):
            return remembered[1]
        strategy = self.new_strategy(self.space.dimensions, 1.0)
        strategy.restore(load(self.worker.blobs.path(self.line.checkpoint).read_bytes()))
        for _ in range(self.line.retreats):
            strategy.retreat()
        return strategy

    def return_strategy(self, strategy: Strategy) -> None:
        """Only one that was not told anything."""
        self._memory.strategy = (self.line.checkpoint, self.line.retreats), strategy

    def save_strategy(self, strategy: Strategy) -> str:
        checkpoint = self.worker.blobs.put(save(strategy.state()))
        self._memory.strategy = (checkpoint, 0), strategy
        return checkpoint
