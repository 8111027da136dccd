"""Checks a submission without loading its model or running its code, and resolves its defaults."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from evolutiond.core.errors import TaskError
from evolutiond.core.judging import JUDGE
from evolutiond.core.kind import Task
from evolutiond.core.suggest import task_path
from evolutiond.lm.datasets import Example
from evolutiond.lm.hub import pin_model, require_extra, under_roots
from evolutiond.lm.sentences import DEFAULT_MODEL, resolve_embedding
from evolutiond.lora.data import load_splits
from evolutiond.lora.spec import LoraSpec, Reward

DEFAULT_GENERATIONS = 100
SpecT = TypeVar("SpecT", bound=LoraSpec)


def admit(task: Task[LoraSpec]) -> LoraSpec:
    return admit_with(task, _admit_data_and_budget)


def admit_with(task: Task[SpecT], admit_own: Callable[[SpecT, Task[SpecT]], None]) -> SpecT:
    """What holds for every kind that makes an adapter. `admit_own` checks and resolves the rest, in place."""
    require_extra()
    spec = task.spec.model_copy(deep=True)
    spec.inherit(task.settings)
    rates = task.settings.population.model_dump(exclude={"size", *spec.population.model_fields_set})
    spec.population = spec.population.model_copy(update=rates)
    for reward in spec.rewards:
        admit_reward(reward, task)
    if spec.adapter.init:
        spec.adapter.init = adapter_folder("adapter.init", spec.adapter.init, task)
    spec.compare = {name: adapter_folder("compare", folder, task) for name, folder in spec.compare.items()}
    admit_own(spec, task)
    _resolve_search(spec)
    spec.model, spec.revision = pin_model(spec.model, spec.revision, task.settings.workers.model_roots)
    spec.embedding = resolve_embedding(spec.embedding, task.settings.workers.model_roots, prose=not spec.compare)
    return spec


def _resolve_search(spec: LoraSpec) -> None:
    search = spec.search
    if search.space == "auto":
        search.space = "projected"
    if search.algorithm == "auto":
        search.algorithm = "cma" if search.space == "spectral" else "simplex"
    if search.algorithm == "cma" and spec.population.size < 3:
        raise TaskError("population.size: CMA-ES needs at least 3 members")
    if (
        search.sigma is None
        and spec.prompts_per_generation < 2
        and (search.algorithm == "cma" or spec.population.size < 4)
    ):
        raise TaskError("prompts_per_generation: this search needs at least 2 to tell a signal from noise")


def admit_reward(reward: Reward, task: Task[Any]) -> None:
    if reward.is_function:
        file, _, function = reward.name.rpartition(":")
        reward.name = f"{task_path('rewards', file, task.files)}:{function}"
    elif reward.name == "similarity":
        roots = task.settings.workers.model_roots
        reward.model, reward.revision = pin_model(reward.model or DEFAULT_MODEL, reward.revision, roots)
    elif reward.name == "judge":
        available = task.settings.llm.available()
        reward.endpoint = reward.endpoint or (JUDGE if JUDGE in available else "default")
        if not (endpoint := available.get(reward.endpoint)):
            raise TaskError(
                f"rewards: judge needs the endpoint {reward.endpoint[:40]!r} in the daemon's configuration, "
                f"which has {', '.join(available) or 'none'}"
            )
        if task.spec.budget.cost is not None:
            endpoint.require_prices(reward.endpoint)


def adapter_folder(key: str, folder: str, task: Task[Any]) -> str:
    if Path(folder).is_absolute():
        return str(under_roots(key, folder, task.settings.workers.model_roots))
    config = task_path(key, posixpath.join(folder, "adapter_config.json"), task.files)
    return str(PurePosixPath(config).parent)


def _admit_data_and_budget(spec: LoraSpec, task: Task[LoraSpec]) -> None:
    spec.train = task_path("train", spec.train, task.files)
    spec.validation = spec.validation and task_path("validation", spec.validation, task.files)
    splits = load_splits(spec, task.files, task.blobs)
    least_calls = len(splits.selection) + len(splits.test) + spec.population.size * spec.prompts_per_generation
    if any(reward.name == "judge" for reward in spec.rewards) and (spec.budget.llm_calls or least_calls) < least_calls:
        raise TaskError(f"budget.llm_calls: judging the start and one generation takes up to {least_calls}")
    check_rows(splits.all, spec.rewards)
    _resolve_budget(spec)


def check_rows(examples: Iterable[Example], rewards: Sequence[Reward]) -> None:
    comparing = next((reward.name for reward in rewards if reward.needs_references), None)
    generates = any(reward.reads_text for reward in rewards)
    for example in examples:
        if generates and not example.prompt:
            raise TaskError(
                f"{example.source}: a `text` row has no prompt, so only reference_likelihood can score it. "
                'If the text is the prompt, set columns = { user = "text" }'
            )
        if comparing and example.reference is None:
            raise TaskError(
                f"{example.source}: the reward {comparing} needs a completion in every row, and this one has none. "
                'If its column has another name, set columns = { completion = "..." }'
            )


def _resolve_budget(spec: LoraSpec) -> None:
    budget = spec.budget
    if budget.evaluations and budget.evaluations < spec.population.size:
        raise TaskError(f"budget.evaluations: one generation takes {spec.population.size}, the population's size")
    if not (budget.evaluations or budget.generations or budget.seconds):
        trials = spec.shape.trials + 1 if spec.shape.trials else 0
        budget.generations = DEFAULT_GENERATIONS + trials * spec.shape.generations
