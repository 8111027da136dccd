"""Loads a frozen model with its tokenizer, and keeps it loaded."""

import inspect
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel
from transformers.utils import logging
from transformers.utils.peft_utils import find_adapter_config_file

from evolutiond.core.errors import TaskError
from evolutiond.lm.datasets import Example, Messages
from evolutiond.lm.engine import Engine
from evolutiond.lm.memory import keep_freed_memory, return_freed_memory
from evolutiond.lm.packing import Tokens

TEMPLATE_ERRORS = (jinja2.TemplateError, TypeError, ValueError)


@dataclass(frozen=True)
class ModelSource:
    name: str
    revision: str | None
    dtype: str
    device: str

    def load(self) -> PreTrainedModel:
        """The model as any program would load it. Code from its repository is never run."""
        logging.disable_progress_bar()
        try:
            model: PreTrainedModel = AutoModelForCausalLM.from_pretrained(
                self.name,
                revision=self.revision,
                config=checked_config(self.name, self.revision),
                dtype=fast_dtype(self.device) if self.dtype == "auto" else getattr(torch, self.dtype),
                device_map=self.device,
                use_safetensors=True,
                trust_remote_code=False,
            )
        except (OSError, ValueError, SafetensorError, torch.OutOfMemoryError) as error:
            raise TaskError(f"model {self.name!r} could not be loaded: {error}") from None
        return model


def checked_config(name: str, revision: str | None) -> Any:
    """Refuses or undoes whatever would make transformers fetch another model, or kernels, on a repository's word."""
    if find_adapter_config_file(name, revision=revision):
        raise TaskError(f"{name!r} is an adapter; name its base as the model, and give the adapter as adapter.init")
    config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
    if getattr(config, "quantization_config", None):
        raise TaskError(f"{name!r} is quantised; use its float32 or bfloat16 weights")
    config._attn_implementation = config._experts_implementation = None
    return config


def fast_dtype(device: str) -> torch.dtype:
    """bfloat16 where the hardware multiplies in it. Emulated, it is slower than float32."""
    if torch.device(device).type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native else torch.float32


def _end_of_turn(tokenizer: Any, declared: Sequence[int | None]) -> list[int]:
    """The token with which the chat template closes an answer, if any. Not every model declares it as a stop."""
    turns = [{"role": "user", "content": "question"}, {"role": "assistant", "content": "REPLY"}]
    try:
        _, _, closing = tokenizer.apply_chat_template(turns, tokenize=False).partition("REPLY")
    except TEMPLATE_ERRORS:  # or there is no template
        return []
    tokens = tokenizer.encode(closing, add_special_tokens=False)
    special = {token for token, added in tokenizer.added_tokens_decoder.items() if added.special}
    special.discard(tokenizer.unk_token_id)
    return ([token for token in tokens if token in declared] or [token for token in tokens if token in special])[:1]


class LanguageModel:
    def __init__(self, source: ModelSource) -> None:
        self.source = source
        model = source.load()
        try:
            self.tokenizer: Any = AutoTokenizer.from_pretrained(
                source.name, revision=source.revision, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise TaskError(f"the tokenizer of {source.name!r} could not be loaded: {error}") from None
        declared = model.generation_config.eos_token_id
        stops = [self.tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
        self._end_of_turn = _end_of_turn(self.tokenizer, stops)
        self.stop_tokens = tuple(dict.fromkeys(token for token in (*stops, *self._end_of_turn) if token is not None))
        self.engine = Engine(model)

    def ask(self, question: str) -> list[int]:
        """A question as this model expects one."""
        return self._encode([{"role": "user", "content": question}] if self.tokenizer.chat_template else question)

    def prompt_tokens(self, example: Example) -> list[int]:
        if not isinstance(example.prompt, str) and not self.tokenizer.chat_template:
            raise TaskError(f"{example.source}: {self.source.name} has no chat template, so prompts must be text")
        try:
            return self._encode(example.prompt, **self._template_options(example)) or [
                self.tokenizer.bos_token_id or self.stop_tokens[0]
            ]
        except TEMPLATE_ERRORS as error:
            raise TaskError(f"{example.source}: the chat template refused these messages: {error}") from None

    def reference_tokens(self, example: Example) -> list[int]:
        """Ends in the stop token, so that stopping is learnt too."""
        stops = self.stop_tokens if isinstance(example.prompt, str) else self._end_of_turn or self.stop_tokens
        return [*self.tokenizer.encode(example.reference, add_special_tokens=False), *stops[:1]]

    def _template_options(self, example: Example) -> dict[str, Any]:
        """TRL's two columns. A row may set the template's variables, and not how the tokenizer runs."""
        variables, tools = example.columns.get("chat_template_kwargs") or {}, example.columns.get("tools")
        if not variables and not tools:
            return {}
        reserved = inspect.signature(self.tokenizer.apply_chat_template).parameters
        options = {name: value for name, value in dict(variables).items() if name not in reserved}
        return options | {"tools": json.loads(tools) if isinstance(tools, str) else tools}

    def without_stop(self, completion: Tokens) -> Tokens:
        return completion[:-1] if completion and completion[-1] in self.stop_tokens else completion

    def decode(self, completions: Sequence[Tokens]) -> list[str]:
        texts: list[str] = self.tokenizer.batch_decode(completions, skip_special_tokens=True)
        return texts

    def message(self, prompt: Tokens, completion: Tokens, text: str) -> dict[str, Any]:
        """As TRL gives it to a reward: with reasoning and tool calls apart, if the tokenizer says how to find them."""
        if getattr(self.tokenizer, "response_template", None):
            with suppress(ValueError, TypeError):  # a malformed call stays text
                parsed = dict(self.tokenizer.parse_response(list(completion), prefix=list(prompt)))
                content = (parsed.get("content") or "").removesuffix(self.tokenizer.eos_token or "")
                return {"role": "assistant", **parsed, "content": content}
        return {"role": "assistant", "content": text}

    def _encode(self, prompt: str | Messages, **options: Any) -> list[int]:
        if isinstance(prompt, str):
            # Text that has been through the chat template already has its first token.
            rendered = self.tokenizer.bos_token and prompt.startswith(self.tokenizer.bos_token)
            return list(self.tokenizer.encode(prompt, add_special_tokens=not rendered))
        answering = prompt[-1]["role"] != "assistant"
        return list(
            self.tokenizer.apply_chat_template(
                prompt,
                add_generation_prompt=answering,
                continue_final_message=not answering,
                return_dict=False,
                **options,
            )
        )


_loaded: dict[object, LanguageModel] = {}


def resident_model(source: ModelSource) -> LanguageModel:
    """One model stays loaded in a process, between jobs and between experiments. Hold it for one job only."""
    folder = Path(source.name)
    key = source, *(file.stat().st_mtime_ns for file in sorted(folder.glob("*.safetensors")))  # it may be saved anew
    if key not in _loaded:
        _loaded.clear()
        return_freed_memory()
        keep_freed_memory()
        if torch.device(source.device).type == "cuda":
            torch.cuda.set_device(source.device)  # graphs are captured on the current device
        _loaded[key] = LanguageModel(source)
    return _loaded[key]
