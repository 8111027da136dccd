"""One job's view of a graft experiment. All of it is read from blobs, so any worker can take any job."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load_file
from torch import Tensor

from evolutiond.core.errors import Cancelled
from evolutiond.core.jobs import Worker
from evolutiond.core.records import Json
from evolutiond.graft import export
from evolutiond.graft.acceptance import Deployment
from evolutiond.graft.bridge import Bridge
from evolutiond.graft.channel import Channel, Prompt
from evolutiond.graft.data import Parts
from evolutiond.graft.projection import Projection
from evolutiond.graft.spec import CONFIG, OSCILLATORS, WEIGHTS, GraftSpec
from evolutiond.lm.loading import ModelSource, resident_model
from evolutiond.lm.sampling import Sampling

T = TypeVar("T")
TOKENS = 16


class Calibration(BaseModel):
    """What the ungated model wrote before training."""

    train: list[tuple[list[int], list[int]]]
    tune: list[tuple[list[int], list[int]]]
    test: list[Prompt]
    fluency_budget: float


class Session:
    def __init__(self, payload: Json, worker: Worker) -> None:
        self.payload, self.worker = payload, worker
        self.spec = spec = GraftSpec.model_validate(payload["spec"])
        self.lm = resident_model(ModelSource(spec.model, spec.revision, spec.dtype, worker.device))
        sampling = Sampling(TOKENS, TOKENS, temperature=1.0, stop_tokens=self.lm.stop_tokens)
        self.channel = Channel(self.lm.engine, sampling, torch.Generator(), self.check)
        self.reseed(payload["generation"])

    def reseed(self, generation: int) -> None:
        purpose = [self.spec.seed, generation, *self.payload["step"].encode()]
        self.channel.random.manual_seed(int(np.random.default_rng(purpose).integers(2**62)))

    def check(self) -> None:
        if self.worker.cancelled.is_set():
            raise Cancelled

    @property
    def calibration(self) -> Calibration:
        return self._kept("calibration", lambda path: Calibration.model_validate_json(path.read_bytes()))

    @property
    def states(self) -> Parts[Tensor]:
        return self._kept("states", lambda path: Parts(**load_file(path)))

    @property
    def untrained(self) -> Bridge:
        return self._kept("untrained", lambda path: Bridge(**load_file(path)))

    @property
    def projection(self) -> Projection:
        return self._kept("projection", lambda path: Projection(**load_file(path)))

    @cached_property
    def checkpoint(self) -> dict[str, Tensor]:
        return load_file(self._path("checkpoint"))

    @property
    def trained(self) -> Bridge:
        return self.projection.applied(self.untrained, self.checkpoint["average"])

    def put(self, tensors: dict[str, Tensor]) -> str:
        return self.worker.blobs.put(export.to_bytes(tensors))

    def genome(self, bridge: Bridge, deployment: Deployment, *, passed: bool) -> Json:
        spec = self.spec
        source = {"cells": spec.states.cells, "seed": spec.seed} if spec.states.source == OSCILLATORS else None
        config = export.Config(spec.model, spec.revision, spec.dtype, *deployment, source, passed)
        return {"files": {CONFIG: config.to_json()}, "blobs": {WEIGHTS: self.put(vars(bridge))}}

    def _kept(self, name: str, read: Callable[[Path], T]) -> T:
        return self.worker.keep(self.payload["blobs"][name], lambda: nullcontext(read(self._path(name))))

    def _path(self, name: str) -> Path:
        return self.worker.blobs.path(self.payload["blobs"][name])
