"""Runs a population on some examples and adds up its rewards."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from evolutiond.core.errors import TaskError
from evolutiond.core.jobs import Worker
from evolutiond.core.records import Json, Usage
from evolutiond.lm import basin, sentences
from evolutiond.lm.adapters import Adapters
from evolutiond.lm.datasets import Example
from evolutiond.lm.loading import LanguageModel
from evolutiond.lm.sampling import Sampling
from evolutiond.lora.coherence import CoherenceGate
from evolutiond.lora.rewards import judge, text
from evolutiond.lora.rewards.markers import marker_scores
from evolutiond.lora.spec import LoraSpec, Reward
from evolutiond.workers.sandbox import Sandbox

Array = NDArray[np.float64]
HOSTED = "evolutiond.lora.rewards.hosted"


@dataclass
class Rollouts:
    """Lists run over members x examples, member by member. Arrays are [members, examples]."""

    adapters: Adapters
    examples: list[Example]
    prompts: list[list[int]]
    completions: list[list[int]] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    rewards: dict[str, Array] = field(default_factory=dict)
    total: Array = field(default_factory=lambda: np.empty(0))
    """NaN where no reward had an opinion, and minus infinity where one gave no finite number."""
    logged: dict[str, float] = field(default_factory=dict)

    def grid(self, values: Any) -> Array:
        return np.array(values, dtype=float).reshape(self.adapters.members, -1)


@dataclass
class Scorer:
    """For one job."""

    lm: LanguageModel
    spec: LoraSpec
    files: Mapping[str, str]
    worker: Worker
    surprise_limit: float | None = None
    usage: Usage = field(default_factory=Usage)
    rollouts: int = 0

    @property
    def probes(self) -> Sequence[str]:
        return self.spec.guards.probes or basin.PROBES

    @property
    def sampling(self) -> Sampling:
        return Sampling(**self.spec.generation.model_dump(), stop_tokens=self.lm.stop_tokens)

    def generate(
        self, adapters: Adapters, prompts: Sequence[list[int]], seed: int, sampling: Sampling | None = None
    ) -> list[list[int]]:
        sampling = sampling or self.sampling
        # By prompt as well as by row, or the luck of one split's noise would carry over to another.
        seeds = [zlib.crc32(repr((self.spec.seed, seed, row, prompt)).encode()) for row, prompt in enumerate(prompts)]
        return [tokens for member in self.lm.engine.generate(adapters, prompts, sampling, seeds) for tokens in member]

    def score(
        self, adapters: Adapters, examples: Sequence[Example], generation: int, sampling: Sampling | None = None
    ) -> Rollouts:
        """`generation` seeds the sampling, and is 0 outside training."""
        prompts = [self.lm.prompt_tokens(example) for example in examples]
        rollouts = Rollouts(adapters, list(examples) * adapters.members, prompts * adapters.members)
        self.rollouts += len(rollouts.prompts)
        if self.spec.generates:
            rollouts.completions = self.generate(adapters, prompts, generation, sampling)
            rollouts.texts = self.lm.decode(rollouts.completions)
        self.rate(rollouts, generation)
        return rollouts

    def rate(self, rollouts: Rollouts, generation: int) -> None:
        self.add_up(self.spec.rewards, rollouts, generation)

    def verify(self, adapter: Adapters, examples: Sequence[Example], completions: list[list[int]]) -> dict[str, float]:
        """What else a kind measures of an adapter's answers to the test prompts."""
        return {}

    def add_up(self, rewards: Sequence[Reward], rollouts: Rollouts, generation: int) -> None:
        """Fills in the rollouts' `rewards` and `total`."""
        terms = np.stack([rollouts.grid(self._reward(each, rollouts, generation)) for each in rewards])
        for position, (reward, term) in enumerate(zip(rewards, terms, strict=True), 1):
            rollouts.rewards[f"{reward.name} {position}" if reward.name in rollouts.rewards else reward.name] = term
        total = np.tensordot([reward.weight for reward in rewards], np.where(np.isfinite(terms), terms, 0), 1)
        total[np.isnan(terms).all(0)] = np.nan
        rollouts.total = np.where(np.isinf(terms).any(0) | np.isinf(total), -np.inf, total)

    def _reward(self, reward: Reward, rollouts: Rollouts, generation: int) -> Any:
        texts, members = rollouts.texts, rollouts.adapters.members
        references = [example.reference or "" for example in rollouts.examples]
        count = len(references) // members
        match reward.name:
            case "reference_likelihood":
                targets = [self.lm.reference_tokens(example) for example in rollouts.examples[:count]]
                scored = self.lm.engine.log_probabilities(rollouts.adapters, rollouts.prompts[:count], targets)
                return torch.stack([each.mean(1) for each in scored], 1).nan_to_num(-math.inf, neginf=-math.inf).numpy()
            case "exact_match":
                return list(map(text.exact_match, texts, references))
            case "contains":
                return [
                    text.contains(each, reward.text or wanted) for each, wanted in zip(texts, references, strict=True)
                ]
            case "json_valid":
                return [text.json_valid(each, reward.keys) for each in texts]
            case "tool_call":
                return [text.tool_call(each, wanted or None) for each, wanted in zip(texts, references, strict=True)]
            case "length":
                return [text.length(size, reward.min, reward.max) for size in self._sizes(reward.unit, rollouts)]
            case "markers":
                by_member = (texts[first : first + count] for first in range(0, len(texts), count))
                return [marker_scores(responses, reward.preset, reward.markers) for responses in by_member]
            case "coherence":
                return CoherenceGate(self.lm, self.surprise_limit).passes(rollouts.prompts, rollouts.completions)
            case "separation":
                questions = [example.question or example.reference or "" for example in rollouts.examples[:count]]
                states = basin.probe_states(self.lm, rollouts.adapters, [*questions, *self.probes])
                return 1 - (states[:, :count] @ states[:, count:].mT).mean(-1)
            case "similarity":
                return self._similarity(reward, texts, references)
            case "judge":
                cases = [(example.question, each) for example, each in zip(rollouts.examples, texts, strict=True)]
                return judge.grade(self.worker, reward.endpoint or "", reward.rubric or "", cases, self.usage)
            case "regex":
                return self._hosted(reward, "search", {"pattern": reward.pattern, "texts": texts}, rollouts)
            case _:
                return self._hosted(reward, "call", self._trl_arguments(reward, rollouts, generation), rollouts)

    def _sizes(self, unit: str | None, rollouts: Rollouts) -> list[int]:
        if unit == "tokens":
            return [len(self.lm.without_stop(tokens)) for tokens in rollouts.completions]
        return [len(each.split() if unit == "words" else each.strip()) for each in rollouts.texts]

    def _similarity(self, reward: Reward, texts: list[str], references: list[str]) -> Array:
        vectors = sentences.embed(self.worker, reward.model or "", reward.revision, texts + references)
        return np.asarray((vectors[: len(texts)] * vectors[len(texts) :]).sum(1), dtype=float)

    def _trl_arguments(self, reward: Reward, rollouts: Rollouts, generation: int) -> Json:
        examples = rollouts.examples
        columns = dict.fromkeys(column for example in examples for column in example.columns)
        keywords = {column: [example.columns.get(column) for example in examples] for column in columns}
        keywords["prompts"] = [example.prompt for example in examples]
        written = zip(examples, rollouts.prompts, rollouts.completions, rollouts.texts, strict=True)
        keywords["completions"] = [
            each if isinstance(example.prompt, str) else [self.lm.message(prompt, tokens, each)]
            for example, prompt, tokens, each in written
        ]
        keywords["completion_ids"] = list(rollouts.completions)
        budget = self.spec.budget
        steps = budget.generations or (budget.evaluations or 0) // self.spec.population.size
        state = {"global_step": max(0, generation - 1), "max_steps": steps or max(1, generation)}
        return {"name": reward.name, "keywords": keywords, "trainer_state": state}

    def _hosted(self, reward: Reward, function: str, arguments: Json, rollouts: Rollouts) -> list[float]:
        worker = self.worker
        sandbox = worker.keep(Sandbox, lambda: Sandbox(worker.task_folder(self.files), worker.settings.sandbox))
        result = worker.keep("rewards", sandbox.session).call(
            f"{HOSTED}:{function}", arguments, timeout=self.spec.timeout_seconds, cancelled=worker.cancelled
        )
        if result.status != "ok":
            what = {"raised": "raised an error", "timeout": "passed timeout_seconds"}.get(result.status, "crashed")
            raise TaskError(f"the reward {reward.name} {what}: {result.reason}")
        values = result.value["rewards"]
        if len(values) != len(rollouts.texts):
            raise TaskError(f"the reward {reward.name} gave {len(values)} values for {len(rollouts.texts)} completions")
        rollouts.logged |= {name: value for name, value in result.value["metrics"].items() if math.isfinite(value)}
        return [math.nan if value is None else value if math.isfinite(value) else -math.inf for value in values]


def mean_of(values: Array) -> float | None:
    """Of the values that are scores."""
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if finite.size else None
