"""When references count as labels, and what their space can do that the usual one cannot."""

from collections import Counter
from types import SimpleNamespace

import pytest
import torch

from evolutiond.lm.adapters import Adapters
from evolutiond.lm.datasets import Example
from evolutiond.lm.loading import ModelSource, resident_model
from evolutiond.lora.exemplars import labelled_texts
from evolutiond.lora.label_space import build_label_space
from evolutiond.lora.spaces import Recipe, build_space


@pytest.fixture
def lm(model_root):
    return resident_model(ModelSource(str(model_root / "model"), None, "float32", "cpu"))


def texts_of(lm, rows):
    train = [Example(prompt, reference, {}, "") for prompt, reference in rows]
    return labelled_texts(SimpleNamespace(lm=lm, train=train), seed=0)


@pytest.mark.parametrize(
    "references",
    [["ok"] * 20, list("abcdef") * 3, ["a" * 20, "b" * 20] * 9, [*map(str, range(33))] * 4, ["a", "b"] * 9 + [None]],
    ids=["one answer", "seldom repeated", "long", "many", "one missing"],
)
def test_other_references_are_not_labels(lm, references):
    assert not texts_of(lm, with_prompts(references))


def with_prompts(references):
    return [(f"Item {number}?", reference) for number, reference in enumerate(references)]


def test_rare_labels_are_among_the_texts(lm):
    texts = texts_of(lm, with_prompts(["a"] * 500 + ["b"] * 3 + ["c"]))
    assert sorted(Counter(tuple(label) for _, label in texts).values()) == [1, 3, 60]


@torch.no_grad()
def test_noise_tells_the_prompts_of_different_labels_apart(lm):
    teams, engine = {"red": "A", "blue": "B", "pink": "C", "gold": "D"}, lm.engine
    texts = texts_of(lm, [(f"Item {n} is {colour}.", team) for n in range(16) for colour, team in teams.items()])
    prompts, labels = [prompt for prompt, _ in texts], [label[0] for _, label in texts[: len(teams)]]

    def share_between_labels(space):
        """Of what noise does to the choice of a label, the part that depends on the prompt's own label."""
        genomes = 0.01 * torch.randn(65, space.dimensions)
        genomes[0] = 0
        logits = engine.logits(space.adapters(genomes), prompts, [[0]] * len(prompts))[..., labels]
        change = logits[1:] - logits[0]
        change -= change.mean(-1, keepdim=True)
        by_label = change.unflatten(1, (-1, len(teams))).mean(1)
        return float(by_label.var(1, correction=0).mean() / change.square().mean())

    torch.manual_seed(0)
    usual = build_space(engine, Adapters(), engine.shapes, texts, Recipe("projected", 8, True, "references", 1.0))
    ours = build_label_space(engine, Adapters(), engine.shapes, texts, 8)
    assert share_between_labels(ours) > 3 * share_between_labels(usual)
