"""The work of one phase on a device. Each function returns what it measured on the way."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch

from evolutiond.anneal import lamarck
from evolutiond.anneal.curriculum import Feed
from evolutiond.anneal.ontology import Ontology
from evolutiond.anneal.plan import Plan
from evolutiond.anneal.schedule import cooled, memory_weight, rate_at, stage_of
from evolutiond.anneal.session import AnnealSession
from evolutiond.anneal.spec import Phase
from evolutiond.anneal.state import Position
from evolutiond.anneal.trainer import Trainer
from evolutiond.core.errors import TaskError
from evolutiond.lora.exemplars import Text
from evolutiond.lora.generation import run_generation
from evolutiond.lora.jobs import open_line, shape_for
from evolutiond.lora.natural_es import NaturalES
from evolutiond.lora.rewards.scorer import Scorer

MIXING = 5


class Batches:
    """Draws each member's texts for an update."""

    def __init__(self, session: AnnealSession, plan: Plan, position: Position, traits: lamarck.Traits) -> None:
        spec = session.spec
        stage = stage_of(spec.schedule, position.cycle) if spec.curriculum.enabled else None
        self._session, self._plan, self._traits = session, plan, traits
        self._skills = Feed(plan.rows, stage, spec.seed, position.drawn)
        self._varied = Feed({"": range(len(plan.varied))}, None, spec.seed, position.drawn)
        self._rng = np.random.default_rng(session.seed(MIXING, position.slot))

    def draw(self, skills: list[str], count: int, varied: int) -> list[list[Text]]:
        lm, train = self._session.lm, self._session.splits.train
        return [
            [
                (lm.prompt_tokens(train[row]), lm.reference_tokens(train[row]))
                for row in self._rows(member, skills, count)
            ]
            + [self._plan.varied[row] for row in self._varied.take([""], varied)]
            for member in range(len(self._traits))
        ]

    def _rows(self, member: int, skills: list[str], count: int) -> list[int]:
        if not count:
            return []
        if len(self._traits) == 1:
            return self._skills.take(skills, count)
        mix = lamarck.mixes(self._traits, [*map(list(self._plan.rows).index, skills)])[member]
        counts = Counter(self._rng.choice(len(skills), count, p=mix))
        return [row for skill, own in counts.items() for row in self._skills.take([skills[skill]], own)]


def descend(
    session: AnnealSession, trainer: Trainer, phase: Phase, position: Position, plan: Plan, ontology: Ontology | None
) -> dict[str, list[float]]:
    """A gradient or recovery phase. Gives each term's mean over its updates, by member."""
    spec, schedule, traits = session.spec, session.spec.schedule, trainer.kept["traits"].cpu().numpy()
    batches, logged = Batches(session, plan, position, traits), defaultdict(list)
    skills, count, varied = phase.skills or list(plan.rows), schedule.batch, schedule.rehearse
    if phase.type == "recovery":
        skills, count = session.payload["regressed"], math.ceil(count / 2) * bool(session.payload["regressed"])
        varied = schedule.batch - count
    if spec.memory.enabled:
        trainer.recall(memory_weight(schedule, position.cycle))
    for _ in range(phase.updates or schedule.updates):
        session.check()
        texts, signatures = batches.draw(skills, count, varied), None
        if ontology:
            answers = (session.lm.decode([new for _, new in own]) for own in texts)
            signatures = torch.tensor([[*map(ontology.vector, own)] for own in answers], device=trainer.engine.device)
        ci_weight = spec.losses.ci_weight * cooled(schedule, position.updates)
        gradient, terms = trainer.gradient(texts, signatures, ci_weight)
        rate = rate_at(schedule, position.updates) / 2 ** session.payload["retreats"]
        rates = [rate * factor for factor in lamarck.rate_factors(traits)]
        norms = trainer.learners.step(gradient, rates, schedule.weight_decay)
        position.updates += phase.type == "gradient"
        for name, values in {**{name: each.tolist() for name, each in terms.items()}, "gradient_norm": norms}.items():
            logged[name].append(values)
        logged["rate"].append(rates)
    if not np.isfinite(logged["gradient_norm"]).any():
        raise TaskError(f"every gradient of the phase {phase.label} was NaN or infinite; lower schedule.rate")
    return {name: np.ma.masked_invalid(rows).mean(0).filled(np.nan).tolist() for name, rows in logged.items()}


def evolve(session: AnnealSession, trainer: Trainer, phase: Phase, position: Position) -> dict[str, list[float]]:
    """Generations of the `lora` search around the first member, under the spec's `rewards`."""
    checker, spec, splits = session.checker, session.spec, session.skills
    session.train = [splits.train[row] for skill in phase.skills or splits.rows for row in splits.rows[skill]]
    session.scorer = Scorer(session.lm, spec, checker.files, session.worker, checker.surprise_limit, checker.usage)
    session.generation, start = position.generations, trainer.adapters()[:1]
    shape, earlier = shape_for(session, start), None
    if not (spec.adapter.init or any(b.any() for _, b in start.modules.values())):
        start = replace(start, modules={})  # nothing is learnt yet, and the search has better rows for A
    if "strategy" in trainer.kept:  # what earlier phases learnt about the rewards
        earlier = session.new_strategy(1, 1.0)
        earlier.restore(earlier.state() | {"numbers": trainer.kept["strategy"]})
    session.space, strategy = open_line(session, shape, start, earlier)
    records = []
    for _ in range(phase.generations or spec.schedule.generations):
        session.check()
        position.generations += 1
        records.append(run_generation(session, strategy, position.generations, ()))
    trainer.replace_first(session.space.adapters(strategy.mean[None]))
    if isinstance(strategy, NaturalES):
        trainer.kept["strategy"] = strategy.state()["numbers"]
    session.scorer = checker
    rewards = [record.mean_score for record in records if record.mean_score is not None]
    means = {name: fmean(record.metrics[name] for record in records) for name in ("sigma", "updated")}
    means["reward"] = fmean(rewards) if rewards else math.nan
    return {name: [mean] * len(trainer.learners.values) for name, mean in means.items()}
