"""The functions that device workers run for a schedule. The test and the comparison are those of `lora`."""

import math
from contextlib import nullcontext
from dataclasses import asdict

import numpy as np
import torch

from evolutiond.anneal import lamarck, phases
from evolutiond.anneal.checker import skill_scores
from evolutiond.anneal.ontology import Ontology, read_ontology
from evolutiond.anneal.plan import Plan, make_plan, unmet_rows
from evolutiond.anneal.schedule import phase_at
from evolutiond.anneal.session import AnnealSession
from evolutiond.anneal.state import Position
from evolutiond.anneal.trainer import Recipe, Trainer
from evolutiond.core.records import Json
from evolutiond.lm import basin
from evolutiond.lm.adapters import Adapters
from evolutiond.lora import preflight, stored
from evolutiond.lora.jobs import assessed, device_step, measure_start, shape_for
from evolutiond.lora.rewards.scorer import Rollouts, mean_of

TRAINING, BREEDING = 6, 7


@device_step
def prepare(session: AnnealSession) -> Json:
    start, memory = stored.start(session), session.spec.memory
    memory_tokens = max(start.prefix_length, memory.tokens * memory.enabled)
    preflight.check_lengths(session, memory_tokens)
    result = measure_start(session, start)
    result["preflight"]["warnings"] += unmet_rows(session)
    return result | {
        "plan": session.worker.blobs.put(make_plan(session, memory_tokens).model_dump_json().encode()),
        "collapse_index": _collapse_index(session, start),
    }


@device_step
def run_phase(session: AnnealSession) -> Json:
    """From one checkpoint to the next, with the skills' scores and the collapse index at its end."""
    position = Position.model_validate(session.payload["position"])
    phase = phase_at(session.spec.schedule, position.slot)
    torch.manual_seed(session.seed(TRAINING, position.slot))
    trainer = _trainer(session)
    if phase.type == "evolution":
        terms = phases.evolve(session, trainer, phase, position)
    else:
        terms = phases.descend(session, trainer, phase, position, _plan(session), _ontology(session))
    rollouts = session.scorer.score(trainer.adapters(), session.splits.selection, 0)
    leader, members = _select(session, trainer, rollouts, position) if len(rollouts.total) > 1 else (0, [])
    return {
        "position": position.model_dump(),
        "checkpoint": session.worker.blobs.put(trainer.to_bytes()),
        "score": mean_of(rollouts.total[leader]),
        "skills": skill_scores(rollouts, leader),
        "collapse_index": _collapse_index(session, trainer.adapters()[:1]),
        "terms": {name: values[leader] for name, values in terms.items() if math.isfinite(values[leader])},
        "members": members,
    }


@device_step
def validate(session: AnnealSession) -> Json:
    adapter = _trainer(session).adapters()[:1]
    return assessed(session, adapter) | {"shape": asdict(shape_for(session, adapter))}


def _collapse_index(session: AnnealSession, adapter: Adapters) -> float:
    states = basin.probe_states(session.lm, adapter, session.scorer.probes)[0]
    return basin.collapse_index(states, session.calibration.limits.cosine)


def _select(session: AnnealSession, trainer: Trainer, rollouts: Rollouts, position: Position) -> tuple[int, list[Json]]:
    """Breeds the next population. Gives the best member's old place, and a record of each."""
    traits, skills = trainer.kept["traits"].cpu().numpy(), list(session.skills.rows)
    scores = [mean_of(row) for row in rollouts.total]
    likelihoods = session.checker.mean_likelihood(rollouts.adapters, session.splits.selection)
    # A few prompts often give equal scores, and then the likelihood decides. NaN sorts last.
    ranking = np.lexsort([-np.array(each, dtype=float) for each in (likelihoods, scores) if each is not None]).tolist()
    factors, mixes = lamarck.rate_factors(traits), lamarck.mixes(traits, list(range(len(skills)))).tolist()
    members = [
        {"score": scores[each], "rate_factor": factors[each], "mix": dict(zip(skills, mixes[each], strict=True))}
        for each in ranking
    ]
    rng = np.random.default_rng(session.seed(BREEDING, position.slot))
    parents, traits = lamarck.breed(traits, ranking, session.spec.lamarckian.mutation, rng)
    trainer.learners.inherit(parents)
    trainer.kept["traits"] = torch.from_numpy(traits)
    return ranking[0], members


def _trainer(session: AnnealSession) -> Trainer:
    spec, lm, ontology = session.spec, session.lm, _ontology(session)
    recipe = Recipe(
        spec.adapter.scale,
        dropout=spec.schedule.dropout,
        memory_tokens=spec.memory.tokens * spec.memory.enabled,
        memory_buffer=spec.memory.buffer,
        entities=len(ontology.primes) if ontology else 0,
        resonance_weight=spec.losses.resonance_weight,
        probes=basin.probe_tokens(lm, session.scorer.probes) if spec.losses.ci_weight else (),
        threshold=session.calibration.limits.cosine,
        band=spec.losses.ci_band,
    )
    if checkpoint := session.payload["checkpoint"]:
        return Trainer.load(lm.engine, recipe, session.worker.blobs.path(checkpoint))
    start = stored.from_genome(session, session.payload["adapter"])
    shape, size = shape_for(session, start), spec.lamarckian.size
    trainer = Trainer.begin(lm.engine, recipe, start, shape.modules(lm.engine.shapes), shape.rank, size)
    rng = np.random.default_rng(session.seed(BREEDING))
    traits = lamarck.first_traits(size, len(spec.skills), spec.lamarckian.mutation, rng)
    trainer.kept["traits"] = torch.from_numpy(traits)
    return trainer


def _plan(session: AnnealSession) -> Plan:
    path = session.worker.blobs.path(session.payload["plan"])
    return session.worker.keep(Plan, lambda: nullcontext(Plan.model_validate_json(path.read_bytes())))


def _ontology(session: AnnealSession) -> Ontology | None:
    if not (session.spec.losses.resonance_weight and (name := session.spec.losses.ontology)):
        return None
    path = session.worker.blobs.path(session.payload["files"][name])
    return session.worker.keep(Ontology, lambda: nullcontext(read_ontology(path, name)))
