"""The report's samples. PEFT itself writes them from the exported files, so a user who loads those sees the same."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import GenerationConfig

from evolutiond.core.records import Json
from evolutiond.lm.adapters import Adapters
from evolutiond.lm.datasets import Example
from evolutiond.lm.loading import LanguageModel
from evolutiond.lm.peft_format import CONFIG, WEIGHTS, Origin, write_adapter
from evolutiond.lora.spec import LoraSpec

SAMPLES = 6


def decoding(lm: LanguageModel, spec: LoraSpec) -> Json:
    """The options of transformers' `generate` with which the samples are written."""
    settings = spec.generation.model_dump(exclude={"temperature", "top_p"})
    return {"do_sample": False, **settings, "eos_token_id": list(lm.stop_tokens)}


def samples_from_peft(
    lm: LanguageModel, spec: LoraSpec, examples: Sequence[Example], start: Adapters, champion: Adapters, origin: Origin
) -> list[Json]:
    """Greedy, and one prompt at a time, since in bfloat16 a batch rounds differently."""
    examples = examples[:SAMPLES]
    model: Any = replace(
        lm.source, device=_device_with_room(lm), dtype=str(lm.engine.dtype).removeprefix("torch.")
    ).load()
    model.generation_config = GenerationConfig(**decoding(lm, spec), pad_token_id=0)

    def answers(adapter: Adapters) -> list[str]:
        adapted = _with_adapter(model, adapter, origin) if adapter.modules else model
        prompts = [torch.tensor([lm.prompt_tokens(example)], device=model.device) for example in examples]
        outputs = [_answer(adapted, each, adapter.prefix) for each in prompts]
        if adapter.modules:
            adapted.unload()
            vars(model).pop("peft_config", None)
        return lm.decode([output.tolist() for output in outputs])

    rows = zip(examples, answers(start), answers(champion), strict=True)
    return [{"prompt": example.question, "before": before, "after": after} for example, before, after in rows]


def _answer(model: Any, prompt: torch.Tensor, memory: torch.Tensor | None) -> Any:
    if memory is None:
        return model.generate(prompt, attention_mask=torch.ones_like(prompt))[0, prompt.shape[1] :]
    embedded = model.get_input_embeddings()(prompt)
    embedded = torch.cat([memory.to(embedded), embedded], 1)
    return model.generate(inputs_embeds=embedded, attention_mask=prompt.new_ones(embedded.shape[:2]))[0]


def _with_adapter(model: Any, adapter: Adapters, origin: Origin) -> Any:
    config, weights = write_adapter(adapter, origin)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, CONFIG).write_text(config)
        Path(folder, WEIGHTS).write_bytes(weights)
        return PeftModel.from_pretrained(model, folder)


def _device_with_room(lm: LanguageModel) -> str:
    """The CPU maps the weights from their files, so a second copy there costs no memory of its own."""
    if lm.engine.device.type == "cpu":
        return "cpu"
    torch.cuda.empty_cache()
    fits = torch.cuda.mem_get_info(lm.engine.device)[0] > 1.5 * lm.engine.model.get_memory_footprint()
    return lm.source.device if fits else "cpu"
