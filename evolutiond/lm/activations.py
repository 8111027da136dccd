"""What drives a model's layers on some text, and which changes to them the text's likelihood feels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from evolutiond.lm.adapters import Adapters, apply
from evolutiond.lm.packing import Tokens

TextSource = Literal["references", "rewarded samples", "own text"]
Texts = Sequence[tuple[Tokens, Tokens]]
"""(prompt, completion) pairs."""

# The end of a prompt steers the answer. Its start is mostly a template and an attention sink of huge size.
PROMPT_TAIL = 12
BATCH_TOKENS = 1024


class Observation(NamedTuple):
    """Directions are [count, size]: orthogonal rows, the strongest first, as long as the data's spread along them."""

    inputs: Tensor
    sensitivity: Tensor
    """Of the gradient of the text's log-likelihood with respect to the module's output."""
    output_size: float
    """The root mean square of an output's length."""


def batches(texts: Texts, tokens: int) -> Iterator[Texts]:
    stride = max(1, min(tokens, BATCH_TOKENS) // max(len(prompt) + len(completion) for prompt, completion in texts))
    return (texts[first : first + stride] for first in range(0, len(texts), stride))


def log_likelihood(model: PreTrainedModel, texts: Texts, *, resample: bool) -> Tensor:
    """Differentiable. With `resample`, of a token drawn from the model at each place, as Fisher information needs."""
    tokens = pad_sequence([torch.tensor([*prompt, *new]) for prompt, new in texts], batch_first=True).to(model.device)
    predicting = _places(texts, 1).to(model.device)
    head: Any = model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, inputs: inputs[0][predicting][None]):  # no logits for the prompts
        scores = model(tokens, use_cache=False).logits[0].float().log_softmax(-1)
    if resample:
        cumulative = scores.detach().exp().cumsum(-1)
        labels = torch.searchsorted(cumulative, torch.rand_like(cumulative[:, -1:]) * cumulative[:, -1:])
    else:
        labels = tokens.roll(-1, 1)[predicting][:, None]
    total: Tensor = scores.gather(1, labels).sum()
    return total


def observe(
    model: PreTrainedModel,
    adapter: Adapters,
    modules: Collection[str],
    text_batches: Iterable[Texts],
    count: int,
    source: TextSource,
) -> dict[str, Observation]:
    adapter = adapter.to(model.device, model.dtype)
    parts = defaultdict(list)
    for batch in text_batches:
        for name, part in _observe_batch(model, adapter, modules, batch, count, source):
            parts[name].append(part)
    observations = {}
    for name, found in parts.items():
        inputs, gradients, sizes = zip(*found, strict=True)
        x, gradient = (main_directions(torch.cat(rows) / len(rows) ** 0.5, count) for rows in (inputs, gradients))
        observations[name] = Observation(x, gradient, sum(sizes) / len(sizes))
    return observations


def _observe_batch(
    model: PreTrainedModel, adapter: Adapters, modules: Collection[str], texts: Texts, count: int, source: TextSource
) -> Iterator[tuple[str, Observation]]:
    resample = source == "own text"  # which would hold no surprise
    for name, traced in trace(model, adapter, modules, texts, PROMPT_TAIL, resample=resample):
        x, gradient, y = (rows.float() / len(rows) ** 0.5 for rows in traced)
        inputs = main_directions(x, count)
        # Summed over tokens, as a weight's gradient is, what references have in common stands out. In samples
        # the sum would bury the few tokens that earned the reward.
        felt = inputs @ x.T @ gradient if source == "references" else main_directions(gradient, count)
        yield name, Observation(inputs, felt, float(y.norm()))


def trace(
    model: PreTrainedModel, adapter: Adapters, modules: Collection[str], texts: Texts, tail: int, *, resample: bool
) -> Iterator[tuple[str, list[Tensor]]]:
    """Each module's inputs, output gradients and outputs, a row a token, from the prompts' last `tail` tokens on."""
    seen: dict[str, tuple[Tensor, Tensor]] = {}

    def record(name: str, _: nn.Module, inputs: Sequence[Tensor], output: Tensor) -> None:
        seen[name] = inputs[0].detach(), output.requires_grad_()

    with ExitStack() as hooks, torch.enable_grad():
        hooks.enter_context(apply(model, adapter))
        for name in modules:
            hooks.enter_context(model.get_submodule(name).register_forward_hook(partial(record, name)))
        total = log_likelihood(model, texts, resample=resample)
    gradients = torch.autograd.grad(total, [output for _, output in seen.values()], materialize_grads=True)
    counted = _places(texts, tail).flatten().nonzero()[:, 0].to(model.device)
    for (name, (x, y)), gradient in zip(seen.items(), gradients, strict=True):
        yield name, [rows.flatten(0, -2)[counted] for rows in (x, gradient, y.detach())]


def _places(texts: Texts, prompt_tokens: int) -> Tensor:
    """Marks each text from its last `prompt_tokens` to its last token but one, the first token only if need be."""
    places = torch.zeros(len(texts), max(len(prompt) + len(new) for prompt, new in texts), dtype=torch.bool)
    for row, (prompt, completion) in zip(places, texts, strict=True):
        row[min(max(1, len(prompt) - prompt_tokens), len(prompt) - 1) : len(prompt) + len(completion) - 1] = True
    return places


def main_directions(rows: Tensor, count: int) -> Tensor:
    """Rows are zero where the data has no more directions."""
    _, spread, axes = torch.svd_lowrank(rows, q=min(count + 4, *rows.shape), niter=1)
    return nn.functional.pad((axes * spread).T, (0, 0, 0, count - len(spread)))
