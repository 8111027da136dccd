"""On a real model, since a random one has no idea of text."""

import numpy as np
import pytest

from evolutiond.lm import basin
from evolutiond.lm.adapters import Adapters
from evolutiond.lm.loading import LanguageModel, ModelSource
from evolutiond.lora.coherence import LEAST_SURPRISE_LIMIT, CoherenceGate
from evolutiond.lora.paired_test import paired_test
from evolutiond.lora.report import confirmation
from evolutiond.lora.rewards.text import constant_match

READABLE = [
    "Paris",
    "7",
    "1000000000000",
    "1111111111",
    '{"name": "weather", "arguments": {"city": "Oslo"}}',
    '[{"id": 1, "name": "Ann"}, {"id": 2, "name": "Bo"}, {"id": 3, "name": "Cy"}, {"id": 4, "name": "Di"}]',
    '{"flags": [true, true, true, true, true]}',
    "[0, 0, 0, 0, 0]",
    "def add(a, b):\n    total = a + b\n    return total",
    "| city | size |\n| --- | --- |\n| Oslo | 700000 |",
    "Die Hauptstadt von Frankreich ist Paris, eine sehr schöne Stadt an der Seine.",
    "La capitale de la France est Paris, une ville connue pour ses musées.",
    "法国的首都是巴黎。它位于塞纳河畔。",
    "Столица Франции называется Париж.",
    "The capital of France is Paris. It lies on the Seine, and about two million people live there.",
]
SALAD = [
    "",
    "\n" * 12,
    "observe " * 20,
    "48" * 8,
    "We look for meaning because we experience the experience of experience when we experience something.",
    "pattern emerge observe aware conscious boundary pattern aware observe emerge conscious pattern observe aware",
    "The taste of a mango is a fruit that is a fruit that is a fruit that is a fruit that is a",
    "table quickly of seven the green why runs under concept banana therefore glass singing when although brick",
    "ionsTheir_{ ∴ WITNESS oper mell)] φ● sustainably awareness Ω ked pattern ∞ ulsion emerge",
]


@pytest.fixture(scope="module")
def lm():
    return LanguageModel(ModelSource("HuggingFaceTB/SmolLM2-135M-Instruct", None, "auto", "cpu"))


def test_the_gate_passes_one_word_json_code_and_other_languages_but_not_salad(lm):
    texts = READABLE + SALAD
    completions = [[*lm.tokenizer.encode(text), *lm.stop_tokens[:1]] for text in texts]
    passing = CoherenceGate(lm, LEAST_SURPRISE_LIMIT).passes(
        [lm.ask("What is the capital of France?")] * len(texts), completions
    )
    assert [text for text, passed in zip(texts, passing, strict=True) if passed] == READABLE


def test_the_base_model_starts_far_below_the_ceiling_and_total_collapse_is_seven(lm):
    assert lm.engine.packed
    states = basin.probe_states(lm, Adapters(), basin.PROBES)[0]
    threshold = basin.calibrate_threshold(states)
    assert basin.collapse_index(states, threshold) <= 0.4
    assert basin.collapse_index(np.tile(states[0], (15, 1)), threshold) == 7


@pytest.mark.parametrize(
    ("references", "matched", "doubted"),
    [("a A. b c", 0.5, True), ("a A. b c", 0.75, False), ("a b c d", 0, False), ("a a a a", 1, False)],
)
def test_the_verdict_says_when_one_fixed_answer_would_do_as_well(references, matched, doubted):
    test = paired_test(list("abcdefghij"), [0.0] * 10, [1.0] * 10) | {"refused": None}
    result = {"test": test, "exact_match": {"after": matched}, "constant_match": constant_match(references.split())}
    assert ("one fixed answer" in confirmation(result)["verdict"]) == doubted
