"""The functions that device workers run for an adapter search."""

import random
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pkgutil import resolve_name
from typing import TypeVar

import torch

from evolutiond.core.errors import TaskError
from evolutiond.core.jobs import Worker
from evolutiond.core.records import Json
from evolutiond.lm import basin, peft_format
from evolutiond.lm.adapters import Adapters
from evolutiond.lm.engine import is_out_of_memory
from evolutiond.lm.memory import return_freed_memory
from evolutiond.lora import generation, preflight, step_size, stored
from evolutiond.lora.exemplars import exemplars, labelled_texts
from evolutiond.lora.label_space import build_label_space
from evolutiond.lora.natural_es import NaturalES
from evolutiond.lora.paired_test import paired_test
from evolutiond.lora.rewards.text import constant_match
from evolutiond.lora.samples import decoding, samples_from_peft
from evolutiond.lora.session import Session, Strategy
from evolutiond.lora.shapes import Shape, fit_shape, mutate_shape, resolve_shape
from evolutiond.lora.spaces import Recipe, Space, build_space
from evolutiond.lora.spec import LoraSpec
from evolutiond.lora.validation import TOLERATED_ON_NEW_PROMPTS, Assessment, assess, refusal

# A job ends in a checkpoint after about this long, so that a crash loses little and experiments take turns.
STRETCH_SECONDS = 1.0
FIRST_SIGMA = {"shaped": 0.3, "plain": 0.03}
# Once the form of a label is learnt, all the divergence falls on the token that chooses it, and full steps overshoot.
LATER_LABEL_SIGMA = 0.5
SPACE = 3
SessionT = TypeVar("SessionT", bound=Session)


def device_step(step: Callable[[SessionT], Json]) -> Callable[[Json, Worker], Json]:
    @wraps(step)
    def run(payload: Json, worker: Worker) -> Json:
        try:
            with torch.no_grad():
                session = resolve_name(payload.get("session", LoraSpec.session))(payload, worker)
                return {**step(session), "usage": session.scorer.usage.model_dump()}
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise TaskError(
                f"{worker.device} ran out of memory; use a smaller population.size, adapter.rank or model, "
                "or the projected space"
            ) from None

    return run


@device_step
def prepare(session: Session) -> Json:
    start = stored.start(session)
    preflight.check_lengths(session, start.prefix_length)
    return measure_start(session, start)


def measure_start(session: Session, start: Adapters) -> Json:
    shape_for(session, start)  # a wrong target is reported before the slow part
    session.lm.engine.measure_memory()
    session.calibration = calibration = preflight.calibrate_start(session, start)
    return {
        "calibration": session.worker.blobs.put(calibration.model_dump_json().encode()),
        "score": calibration.selection.score,
        "test_score": calibration.test.score,
        **_checkpoint(session, start, calibration.selection, None),
        "preflight": preflight.findings(session, calibration),
    }


@device_step
def begin(session: Session) -> Json:
    """A new strategy, around the start or around an earlier adapter."""
    payload = session.payload
    start = stored.from_genome(session, payload.get("adapter"))
    shape = Shape(**payload["shape"]) if payload["shape"] else shape_for(session, start)
    if payload.get("mutate"):
        shape = mutate_shape(shape, session.lm.engine.shapes, random.Random(session.seed(SPACE, session.generation)))
    return _new_line(session, shape, start)


@device_step
def rebuild(session: Session) -> Json:
    """The same strategy, in a space taken anew around its mean or around another checkpoint."""
    earlier, payload = session.take_strategy(), session.payload
    if "adapter" in payload:
        return _new_line(session, session.line.shape, stored.from_genome(session, payload["adapter"]), earlier)
    return _new_line(session, session.line.shape, session.space.adapters(earlier.mean[None]), earlier)


def open_line(session: Session, shape: Shape, start: Adapters, earlier: Strategy | None) -> tuple[Space, Strategy]:
    """A space around `start`, and a strategy whose step suits it."""
    spec, engine = session.spec, session.lm.engine
    seed = session.seed(SPACE, session.generation, session.payload.get("nes_seed") or 0)
    torch.manual_seed(seed)
    shaped, modules = spec.search.noise == "shaped", start.modules or shape.modules(engine.shapes)
    boldness = session.payload.get("boldness", 1)
    if shaped and spec.search.space == "projected" and (texts := labelled_texts(session, seed)):
        space = build_label_space(engine, start, modules, texts, shape.rank)
        boldness *= LATER_LABEL_SIGMA if start.modules else 1
    else:
        texts, source = exemplars(session, start, seed) if shaped else (session.calibration.texts, "own text")
        recipe = Recipe(spec.search.space, shape.rank, shaped, source, spec.adapter.scale)
        space = build_space(engine, start, modules, texts, recipe)
    return_freed_memory()
    centre = torch.zeros(space.dimensions, device=engine.device)
    sigma = spec.search.sigma or boldness * step_size.calibrate(
        engine, space, centre, FIRST_SIGMA[spec.search.noise], session.calibration.texts, seed, rounds=6
    )
    strategy = session.new_strategy(space.dimensions, sigma)
    if isinstance(strategy, NaturalES) and isinstance(earlier, NaturalES):
        strategy.inherit(earlier)
    return space, strategy


def _new_line(session: Session, shape: Shape, start: Adapters, earlier: Strategy | None = None) -> Json:
    shape = _fitted(session, shape, start)
    space, strategy = open_line(session, shape, start, earlier)
    line = {
        "shape": asdict(shape),
        "weights": sum(block.a.numel() + block.b.numel() for block in space.blocks.values()),
        "checkpoint": session.save_strategy(strategy),
        "space": session.worker.blobs.put(space.to_bytes()),
    }
    return {
        "line": line,
        "facts": {"dimensions": space.dimensions, "sigma": strategy.sigma, "rollouts": session.scorer.rollouts},
    }


@device_step
def score(session: Session) -> Json:
    """One worker's share of a generation."""
    strategy, number = session.take_strategy(), session.generation + 1
    genomes = generation.ask(session, strategy, number)[session.payload["first"] : session.payload["last"]]
    session.return_strategy(strategy)
    return generation.score_members(session, genomes, number)


@device_step
def evolve(session: Session) -> Json:
    started, records = time.perf_counter(), []
    strategy = session.take_strategy()
    for number in range(session.generation + 1, session.generation + 1 + session.payload["most"]):
        session.check()
        records.append(generation.run_generation(session, strategy, number, session.payload.get("shards", ())))
        if time.perf_counter() - started > STRETCH_SECONDS or session.scorer.usage.llm_calls:
            break
    saving = time.perf_counter()
    checkpoint = session.save_strategy(strategy)
    records[-1].seconds += time.perf_counter() - saving
    return {"checkpoint": checkpoint, "generations": [record.model_dump() for record in records]}


@device_step
def validate(session: Session) -> Json:
    strategy = session.take_strategy()
    adapter = session.space.adapters(strategy.mean[None])
    session.return_strategy(strategy)
    return assessed(session, adapter)


@device_step
def merge(session: Session) -> Json:
    first, second = (stored.from_genome(session, each) for each in session.payload["adapters"])
    return assessed(session, stored.merged(first, second))


@device_step
def adopt(session: Session) -> Json:
    """Validates an adapter of an earlier run, which may have been made for another model, or have expired."""
    try:
        adapter = stored.from_genome(session, session.payload["adapter"])
    except (KeyError, FileNotFoundError, *peft_format.UNUSABLE) as error:
        return {"genome": {"status": "invalid", "reason": f"it cannot be used: {error}"}, "embedding": ""}
    return assessed(session, adapter) | {"shape": asdict(shape_for(session, adapter))}


@device_step
def confirm(session: Session) -> Json:
    """Tests the best adapter, read back from the files that would be handed out, against the start."""
    splits, limits, before = session.splits, session.calibration.limits, session.calibration.test
    adapter = stored.from_genome(session, session.payload["adapter"])
    after = assess(session.scorer, adapter, splits.test, limits, before, thorough=True)
    test = _tested(session, before, after, session.payload["attempt"])
    rows = random.Random(0).sample(splits.train, min(len(splits.train), len(splits.test)))
    train_score = assess(session.scorer, adapter, rows, limits).score
    findings = {
        "test": test,
        "exact_match": None
        if after.exact_match is None
        else {"before": before.exact_match, "after": after.exact_match},
        "constant_match": constant_match([example.reference for example in splits.test if example.reference]),
        "train_score": train_score,
        "gap": None if train_score is None else train_score - test["after"],
        "measures": {"before": before.metrics(), "after": after.metrics()},
    }
    if session.spec.guards.collapse:
        findings["basins"] = _basins(session, {"start": stored.start(session), "best adapter": adapter})
    if not test["passed"]:
        return {"findings": findings}
    measures = [("held-out score", test["before"], test["after"])]
    if len(before.rewards) > 1:
        measures += [(name, value, after.rewards.get(name)) for name, value in before.rewards.items()]
    measures += [
        ("held-out exact match", before.exact_match, after.exact_match),
        ("collapse index", before.collapse_index, after.collapse_index),
        *((name, before.verification.get(name), value) for name, value in after.verification.items()),
    ]
    findings |= {
        "summary": [dict(zip(("measure", "before", "after"), row, strict=True)) for row in measures if None not in row],
        "dtype": str(session.lm.engine.dtype).removeprefix("torch."),
        "chat": not isinstance(splits.test[0].prompt, str),
        "decoding": decoding(session.lm, session.spec),
        "samples": samples_from_peft(
            session.lm, session.spec, splits.test, stored.start(session), adapter, stored.origin(session)
        ),
    }
    return_freed_memory()
    return {"findings": findings}


def _basins(session: Session, adapters: dict[str, Adapters]) -> Json:
    from evolutiond.lm.basin_map import map_basin  # slow to import

    probes, threshold = session.scorer.probes, session.calibration.limits.cosine
    states = {name: basin.probe_states(session.lm, adapter, probes)[0] for name, adapter in adapters.items()}
    return {"probes": list(probes), "maps": [asdict(map_basin(*each, threshold)) for each in states.items()]}


def _tested(session: Session, before: Assessment, after: Assessment, attempt: int = 1) -> Json:
    test = paired_test([example.key for example in session.splits.test], before.scores, after.scores, attempt)
    refused = refusal(after, before, session.spec.guards, TOLERATED_ON_NEW_PROMPTS)
    return test | {"refused": refused, "passed": test["passed"] and not refused}


@device_step
def compare(session: Session) -> Json:
    adapters = {name: stored.from_folder(session, folder) for name, folder in session.spec.compare.items()}
    preflight.check_lengths(session, max(adapter.prefix_length for adapter in adapters.values()))
    calibration, examples = preflight.calibrate_start(session, stored.start(session)), session.splits.test
    before = calibration.test
    rows = [{"name": "start", "score": before.score, **before.metrics()}]
    for name, adapter in adapters.items():
        found = assess(session.scorer, adapter, examples, calibration.limits, before, thorough=True)
        rows.append({"name": name, "score": found.score, **found.metrics(), **_tested(session, before, found)})
    return {"comparison": rows}


def shape_for(session: Session, start: Adapters) -> Shape:
    adapter = session.spec.adapter
    shape = resolve_shape(session.lm.engine.shapes, adapter.rank, adapter.targets, adapter.layers)
    return _fitted(session, shape, start)


def _fitted(session: Session, shape: Shape, adapter: Adapters) -> Shape:
    """An adapter that was given, inherited or bred from another trial keeps its own."""
    return fit_shape(shape, {name: a.shape[1] for name, (a, _) in adapter.modules.items()}, session.lm.engine.shapes)


def assessed(session: Session, adapter: Adapters) -> Json:
    calibration = session.calibration
    found = assess(session.scorer, adapter, session.splits.selection, calibration.limits, calibration.selection)
    return _checkpoint(session, adapter, found, refusal(found, calibration.selection, session.spec.guards))


def _checkpoint(session: Session, adapter: Adapters, found: Assessment, refused: str | None) -> Json:
    genome: Json = {"metrics": found.metrics(), "notes": {"completions": found.completions}}
    if refused:
        genome |= {"status": "invalid", "reason": refused}
    else:
        genome |= {"status": "scored", "score": found.score, **stored.to_genome(session, adapter)}
    weights = sum(a.numel() + b.numel() for a, b in adapter.modules.values())
    return {"genome": genome, "embedding": found.embedding, "weights": weights}
