"""Search spaces: how a vector of numbers becomes an adapter. The zero vector is always the starting point."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from transformers import PreTrainedModel

from evolutiond.lm.activations import Observation, Texts, TextSource, batches, log_likelihood, observe
from evolutiond.lm.adapters import Adapters, LowRank, apply
from evolutiond.lm.engine import Engine
from evolutiond.lm.linear import weight_of

# References point the way sharply. Other texts only hint at it, so more directions are kept open.
OUTPUT_DIRECTIONS = {"references": 4, "rewarded samples": 8, "own text": 8}
# A module that the observed text hardly feels may still matter elsewhere, so its noise is bounded.
LEAST_INFORMATION = 0.05
GAINS = ("spectral", "labels")
"""The spaces with one gene for each row of B."""


@dataclass(frozen=True)
class Recipe:
    space: str
    rank: int
    shaped: bool
    """Otherwise the textbook's noise: absolute in `full`, and relative to the module's output or singular values."""
    source: TextSource
    lora_scale: float


class Block(NamedTuple):
    """One module's starting factors, and what a unit of each gene does to them."""

    a: Tensor
    b: Tensor
    a_unit: Tensor
    """A number, which only `full` uses."""
    b_unit: Tensor
    """A number when every entry of B is a gene, else [directions, outputs]."""


@dataclass(frozen=True)
class Space:
    name: str
    blocks: dict[str, Block]
    prefix: Tensor | None = None
    """The start's memory tokens, which every member keeps."""

    @cached_property
    def sizes(self) -> list[int]:
        """The number of genes for A and for B, module by module."""
        sizes = []
        for a, b, _, b_unit in self.blocks.values():
            row_genes = 1 if self.name in GAINS else len(b_unit) if b_unit.dim() else b.shape[1]
            sizes += [a.numel() if self.name == "full" else 0, len(b) * row_genes]
        return sizes

    @property
    def dimensions(self) -> int:
        return sum(self.sizes)

    def adapters(self, genomes: Tensor, dtype: torch.dtype = torch.float32) -> Adapters:
        """From [members, dimensions]. Each module is cast as it is made, so the population is never held twice."""
        genes = iter(genomes.split_with_sizes(self.sizes, dim=1))
        modules = {}
        for name, (a, b, a_unit, b_unit) in self.blocks.items():
            a_genes, b_genes = next(genes), next(genes).unflatten(1, (len(b), -1))
            new_a = a.addcmul(a_genes.unflatten(1, a.shape), a_unit) if self.name == "full" else a[None]
            mixes = self.name == "projected" and b_unit.dim()
            new_b = (b_genes @ b_unit).add_(b) if mixes else b.addcmul(b_genes, b_unit)
            modules[name] = LowRank(new_a.to(dtype), new_b.to(dtype))
        return Adapters(len(genomes), modules, prefix=self.prefix)

    def to_bytes(self) -> bytes:
        tensors = {
            f"{name}/{part}": tensor.contiguous().clone()
            for name, block in self.blocks.items()
            for part, tensor in block._asdict().items()
        }
        if self.prefix is not None:
            tensors["prefix"] = self.prefix.contiguous()
        return save(tensors, metadata={"space": " ".join([self.name, *self.blocks])})

    @classmethod
    def load(cls, path: Path, device: str) -> "Space":
        with safe_open(path, "pt", device=device) as file:
            name, *modules = file.metadata()["space"].split()
            blocks = {each: Block(*(file.get_tensor(f"{each}/{part}") for part in Block._fields)) for each in modules}
            prefix = file.get_tensor("prefix") if "prefix" in file.keys() else None  # noqa: SIM118 (not a mapping)
        return cls(name, blocks, prefix)


def build_space(engine: Engine, start: Adapters, modules: Collection[str], texts: Texts, recipe: Recipe) -> Space:
    """`start` holds the factors that are already trained, if any."""
    model, text_batches = engine.model, list(batches(texts, engine.gradient_tokens))
    count = max(recipe.rank, OUTPUT_DIRECTIONS[recipe.source])
    observations = observe(model, start, modules, text_batches, count, recipe.source)
    blocks = {}
    for name, seen in observations.items():
        if name in start.modules:
            a, b = (factor[0].to(model.device) for factor in start.modules[name])
        else:
            a = normalize(seen.inputs[: recipe.rank], dim=1)
            b = a.new_zeros(recipe.rank, seen.sensitivity.shape[1])
        if recipe.space == "spectral":
            blocks[name] = _spectral_block(a, b, model.get_submodule(name))
        elif recipe.space == "full" and not recipe.shaped:
            a = a if name in start.modules else nn.init.kaiming_uniform_(a, a=math.sqrt(5))  # as PEFT starts it
            blocks[name] = Block(a, b, a.new_tensor(1.0), a.new_tensor(recipe.lora_scale))
        else:
            directed = recipe.shaped and recipe.space == "projected"
            blocks[name] = _relative_block(a, b, seen, OUTPUT_DIRECTIONS[recipe.source] if directed else None)
    space = Space(recipe.space, blocks)
    return replace(levelled(space, model, text_batches) if recipe.shaped else space, prefix=start.prefix)


def _relative_block(a: Tensor, b: Tensor, seen: Observation, directions: int | None) -> Block:
    """Unit noise changes the module's output by about its own size."""
    unit = seen.output_size / (a @ seen.inputs.T).norm().clamp(min=1e-12)
    if directions:
        b_unit = normalize(seen.sensitivity[:directions], dim=1) * unit / math.sqrt(directions)
    else:
        b_unit = unit / math.sqrt(b.shape[1])
    return Block(a, b, (a.square().mean() / a.shape[1]).sqrt(), b_unit)


def _spectral_block(a: Tensor, b: Tensor, module: nn.Module) -> Block:
    """A gene is a gain on one singular value: of the trained adapter if there is one, else of the base weight."""
    trained = bool(b.any())
    weight = b.T @ a if trained else weight_of(module).float()
    left, values, right = torch.svd_lowrank(weight, q=min(2 * len(a) + 4, *weight.shape), niter=3)
    a, components = (pad(rows.T, (0, 0, 0, len(a) - len(values))) for rows in (right, left * values))
    return Block(a, components if trained else b, a.new_tensor(0.0), components)


def levelled(space: Space, model: PreTrainedModel, text_batches: list[Texts]) -> Space:
    """Gives every module an equal share of the KL divergence that noise causes.

    Otherwise the first and last layers take most of it, and teach the least. With one member for each text, one
    backward pass gives every gene's Fisher information.
    """
    information = torch.zeros(space.dimensions, device=model.device)
    for batch in text_batches:
        genomes = information.new_zeros(len(batch), space.dimensions).requires_grad_()
        with torch.enable_grad(), apply(model, space.adapters(genomes, model.dtype)):
            total = log_likelihood(model, batch, resample=True)
        information += torch.autograd.grad(total, genomes)[0].square().sum(0)
    by_module = torch.stack([part.sum() for part in information.split_with_sizes(space.sizes)]).view(-1, 2).sum(1)
    by_module = by_module.clamp(min=max(1e-20, LEAST_INFORMATION * float(by_module.median())))
    tokens = sum(len(completion) for batch in text_batches for _, completion in batch)
    scales = (by_module * len(by_module) / tokens).rsqrt()
    blocks = zip(space.blocks.items(), scales, strict=True)
    return Space(space.name, {name: block._replace(b_unit=block.b_unit * scale) for (name, block), scale in blocks})
