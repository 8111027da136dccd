"""Proofs that a child equals its parent at a lower operation count: a quick filter here, and then a job for Z3."""

import ast
import random
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

from evolutiond.core.jobs import Job, Worker
from evolutiond.core.records import Json
from evolutiond.programs.claims import claim_of
from evolutiond.programs.program import Program
from evolutiond.programs.pure_functions import NUMBERS, NotProved, Run, Value
from evolutiond.workers.sandbox import Sandbox

_MAX_CHARACTERS = 20_000
_MAX_FUNCTIONS = 8
_SAMPLES = 8
_TIMEOUT_SECONDS = 10
"""Only for the few steps of Z3 that its resource limit does not count."""


def may_earn_proof(operator: str, child: Program, start: Program) -> bool:
    """Above the start's length, `structural` mostly takes out what it put in, and a bonus would breed more of that."""
    return operator != "structural" or child.length < start.length


def proof_job(parent: Program, child: Program, memo: Json) -> Job | None:
    """None, which is nearly always, where no proof is to be had."""
    changed = [path for path, source in child.sources.items() if source.text != parent.sources[path].text]
    if len(changed) != 1 or changed[0] not in child.provable_paths or not _has_z3():
        return None
    [path] = changed
    before, after = parent.trees[path], child.trees[path]
    payload = {"before": parent.sources[path].text, "after": child.sources[path].text}
    if not (before and after) or max(map(len, payload.values())) > _MAX_CHARACTERS:
        return None
    with suppress(NotProved):
        if _seems_equal_and_cheaper(before, after, child.entries):
            return Job("cpu", f"{__name__}:prove", payload, memo)
    return None


def prove(payload: Json, worker: Worker) -> Json:
    # In an empty folder, where no file of the task can stand in for Z3.
    sandbox = worker.keep(__name__, lambda: Sandbox(worker.task_folder({}), worker.settings.sandbox, preload=["z3"]))
    result = sandbox.run(f"{__package__}.prover:prove", payload, timeout=_TIMEOUT_SECONDS, cancelled=worker.cancelled)
    return dict(result.value) if result.status == "ok" else {"proved": False, "detail": result.reason[-200:]}


@cache
def _has_z3() -> bool:
    return find_spec("z3") is not None


def _seems_equal_and_cheaper(before: ast.Module, after: ast.Module, entries: frozenset[str]) -> bool:
    claim = claim_of(before, after)
    if len(claim.functions) > _MAX_FUNCTIONS:
        return False
    # Savings count where they reach an entry, and so not in a function that nothing calls.
    counted = entries if any(getattr(node, "name", None) in entries for node in after.body) else claim.functions
    rng = random.Random(0)
    for sample in range(_SAMPLES):
        saved, size = 0, 3 ** (sample % 4 + 1)
        for name, bools in claim.functions.items():
            arguments = [Value(rng.randint(0, 1) if each else rng.randint(-size, size), each) for each in bools]
            old, new = (Run(NUMBERS, names, name, arguments) for names in (claim.before, claim.after))
            if old.raises.number != new.raises.number or (not old.raises.number and old.result[:2] != new.result[:2]):
                return False
            saved += (old.operations - new.operations) * (name in counted)
        if saved <= 0:
            return False
    return True
