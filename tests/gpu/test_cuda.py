"""Needs only torch, transformers, peft and pytest: `pytest tests/gpu`."""

import copy

import pytest
import torch

from evolutiond.lm.adapters import Adapters
from evolutiond.lm.engine import Engine
from evolutiond.lm.sampling import Sampling
from evolutiond.lora import step_size
from evolutiond.lora.label_space import build_label_space
from evolutiond.lora.natural_es import NaturalES, contrasts
from evolutiond.lora.spaces import Recipe, Space, build_space
from tests.lm.parity import assert_matches_peft, random_adapters, uneven_prompts
from tests.tiny_models import ARCHITECTURES, tiny_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
STOPPING = Sampling(max_new_tokens=24, stop_tokens=(0, 5))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_replayed_graphs_match_peft(architecture):
    base = tiny_model(architecture).cuda()
    engine = Engine(copy.deepcopy(base))
    for seed, lengths in enumerate([[5, 1, 3], [2, 4, 1], [1, 1, 6]]):
        adapters = random_adapters(engine.shapes, 6)[2 * seed : 2 * seed + 2]
        assert_matches_peft(engine, base, adapters, uneven_prompts(lengths, 2, seed), STOPPING)
    if architecture not in ("mistral", "gemma2", "bloom"):
        assert [decoder.graph is not None for decoder in engine.packed.decoders.values()] == [True]


def test_sampling_in_a_graph_gives_what_the_cpu_gives():
    on_cpu, on_gpu = Engine(tiny_model("lfm2")), Engine(tiny_model("lfm2").cuda())
    sampling = Sampling(12, 4, temperature=0.9, top_p=0.8, repetition_penalty=1.3, stop_tokens=(0, 5))
    adapters, prompts = random_adapters(on_cpu.shapes, 3), uneven_prompts([3, 6], 2)
    for seeds in ([1, 2], [3, 4]):
        assert on_gpu.generate(adapters, prompts, sampling, seeds) == on_cpu.generate(
            adapters, prompts, sampling, seeds
        )


def test_a_batch_beyond_the_memory_is_split():
    engine = Engine(tiny_model().cuda())
    adapters, prompts, sampling = random_adapters(engine.shapes, 256), uneven_prompts([900] * 8, 0), Sampling(4)
    expected, planned = engine.generate(adapters[:2], prompts, sampling), engine.batch_bytes
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 400 * 2**20
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        assert engine.generate(adapters, prompts, sampling)[:2] == expected
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert engine.batch_bytes < planned


@pytest.mark.parametrize("name", ["projected", "spectral", "full", "labels"])
def test_the_search_learns_in_bfloat16(name, tmp_path):
    engine = Engine(tiny_model("lfm2", torch.bfloat16).cuda())
    assert engine.packed
    prompts, answers = uneven_prompts(range(2, 10), 3), [[7, 8, 0], [9 if name == "labels" else 7, 8, 0]] * 4
    texts = list(zip(prompts, answers, strict=True))
    if name == "labels":
        built = build_label_space(engine, Adapters(), engine.shapes, texts, 4)
    else:
        built = build_space(engine, Adapters(), engine.shapes, texts, Recipe(name, 4, True, "references", 1.0))
    (tmp_path / "space").write_bytes(built.to_bytes())
    space = Space.load(tmp_path / "space", "cuda:0")
    sigma = step_size.calibrate(engine, space, torch.zeros(space.dimensions, device="cuda"), 0.3, texts, 0, rounds=6)
    strategy = NaturalES(space.dimensions, contrasts(16, mirrored=False), sigma, "cuda", adaptive=True)

    def rewards(genomes):
        scored = engine.log_probabilities(space.adapters(genomes), prompts, answers)
        return torch.stack([each.mean(1) for each in scored], 1).double().numpy()

    before = rewards(strategy.mean[None]).mean()
    for seed in range(20):
        strategy.tell(rewards(strategy.ask(seed)))
    assert rewards(strategy.mean[None]).mean() > before + 0.5
