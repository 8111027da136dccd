"""The training texts on which the step size, the guards and the search space are calibrated."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import chain, zip_longest
from statistics import fmean

import numpy as np

from evolutiond.lm.activations import TextSource
from evolutiond.lm.adapters import Adapters
from evolutiond.lm.datasets import Example
from evolutiond.lora.coherence import CoherenceGate
from evolutiond.lora.session import Session

Text = tuple[list[int], list[int]]
TEXTS = 32
PROMPT_TOKENS = 4096
COMPLETION_TOKENS = 64
SAMPLES_A_PROMPT = 4
SAMPLING_TEMPERATURE = 0.8
LEAST_EXEMPLARS = 4
# References are labels when they are few and short, and have this many rows each. The last two are means.
MOST_LABELS, LABEL_TOKENS, ROWS_A_LABEL = 32, 16, 4
LABELLED_TEXTS, LABELLED_PROMPT_TOKENS = 64, 16_384


def typical_texts(session: Session, adapter: Adapters, seed: int) -> list[Text]:
    """Some prompts with their references, or else with the adapter's own completions."""
    examples = _some_examples(session, seed)
    prompts = [session.lm.prompt_tokens(example) for example in examples]
    if _has_references(session):
        return _clipped(session, prompts, [session.lm.reference_tokens(example) for example in examples])
    return _clipped(session, prompts, session.scorer.generate(adapter, prompts, 0))


def exemplars(session: Session, adapter: Adapters, seed: int) -> tuple[list[Text], TextSource]:
    """Texts that the rewards ask for, if any can be had.

    Without references, those are the coherent samples that clearly beat the others for their prompt. Those that
    lead by a hair would bury them.
    """
    if _has_references(session) or not session.spec.generates:
        return typical_texts(session, adapter, seed), "references" if _has_references(session) else "own text"
    examples = [example for example in _some_examples(session, seed) for _ in range(SAMPLES_A_PROMPT)]
    warm = replace(session.scorer.sampling, temperature=SAMPLING_TEMPERATURE)
    rollouts = session.scorer.score(adapter, examples, session.generation, warm)
    usable = np.isfinite(rollouts.total[0])
    if session.spec.guards.coherence:
        usable &= CoherenceGate(session.lm, None).passes(rollouts.prompts, rollouts.completions)
    rewards = np.ma.array(rollouts.total[0], mask=~usable).reshape(-1, SAMPLES_A_PROMPT)
    leads = (rewards - rewards.mean(1, keepdims=True)).filled(0).flatten().round(9)
    ranked = np.argsort(-leads)[:TEXTS]
    best = ranked[leads[ranked] > max(0, leads[ranked[:LEAST_EXEMPLARS]].min() / 2)]
    if len(best) < LEAST_EXEMPLARS:
        return typical_texts(session, adapter, seed), "own text"
    texts = _clipped(session, [rollouts.prompts[row] for row in best], [rollouts.completions[row] for row in best])
    return texts, "rewarded samples"


def labelled_texts(session: Session, seed: int) -> list[Text]:
    """Some prompts of each label in turn, so that rare ones are seen too. Empty unless the references are labels."""
    train, lm = session.train, session.lm
    by_label = defaultdict(list)
    for example in random.Random(seed).sample(train, len(train)):
        by_label[example.reference].append(example)
    if not (_has_references(session) and 2 <= len(by_label) <= min(MOST_LABELS, len(train) / ROWS_A_LABEL)):
        return []
    if fmean(len(lm.reference_tokens(examples[0])) for examples in by_label.values()) > LABEL_TOKENS:
        return []
    examples = [example for example in chain(*zip_longest(*by_label.values())) if example][:LABELLED_TEXTS]
    prompts = [lm.prompt_tokens(example) for example in examples]
    texts = _clipped(session, prompts, [lm.reference_tokens(example) for example in examples])
    return texts[: max(len(by_label), LABELLED_PROMPT_TOKENS // max(map(len, prompts)))]


def _has_references(session: Session) -> bool:
    return all(example.reference for example in session.train)


def _some_examples(session: Session, seed: int) -> list[Example]:
    train = session.train
    examples = random.Random(seed).sample(train, min(TEXTS, len(train)))
    return examples[: max(4, PROMPT_TOKENS // max(len(session.lm.prompt_tokens(example)) for example in examples))]


def _clipped(session: Session, prompts: list[list[int]], completions: list[list[int]]) -> list[Text]:
    pairs = zip(prompts, completions, strict=True)
    return [(prompt, new[: min(COMPLETION_TOKENS, session.lm.engine.context - len(prompt))]) for prompt, new in pairs]
