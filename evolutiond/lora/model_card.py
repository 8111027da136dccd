"""The README of an exported adapter."""

import json

from evolutiond.core.records import Json
from evolutiond.lora.report import confirmation
from evolutiond.lora.spec import MEMORY_FILE, LoraSpec

USING_MEMORY = f"""
It was trained with memory tokens, which go before every prompt:

```python
import torch
from safetensors.torch import load_file

memory = load_file("path/to/this/folder/{MEMORY_FILE}")["tokens"]


def generate(input_ids, **options):
    embedded = model.get_input_embeddings()(input_ids)
    embedded = torch.cat([memory[None].to(embedded), embedded], dim=1)
    return model.generate(inputs_embeds=embedded, attention_mask=input_ids.new_ones(embedded.shape[:2]), **options)
```
"""

ANSWERING = """
Ask it as it was asked here, since the model's own defaults may sample:

```python
def answer({argument}):
    input_ids = tokenizer{encode}, return_tensors="pt").input_ids
    options = {options}
    output = {generate}
    return tokenizer.decode(output[0{new}], skip_special_tokens=True)
```
"""


def model_card(spec: LoraSpec, result: Json, *, memory: bool) -> str:
    rows = [f"| {_plain(row['measure'])} | {row['before']:.4g} | {row['after']:.4g} |" for row in result["summary"]]
    revision = f", revision={spec.revision!r}" if spec.revision else ""
    front_matter = [f"base_model: {json.dumps(spec.model)}"] if spec.revision else []
    lines = [
        *("---", *front_matter, "library_name: peft", "pipeline_tag: text-generation", "tags: [lora]", "---", ""),
        f"# {_plain(spec.name)}",
        "",
        f"A LoRA adapter {spec.method}.",
        confirmation(result)["verdict"],
        *("", "| measure | before | after |", "| --- | --- | --- |", *rows, ""),
        "```python",
        "from peft import PeftModel",
        "from transformers import AutoModelForCausalLM, AutoTokenizer",
        "",
        f"tokenizer = AutoTokenizer.from_pretrained({spec.model!r}{revision})",
        f"base = AutoModelForCausalLM.from_pretrained({spec.model!r}{revision}, dtype={result['dtype']!r})",
        'model = PeftModel.from_pretrained(base, "path/to/this/folder")',
        "```",
    ]
    return "\n".join(lines) + "\n" + (USING_MEMORY if memory else "") + _answering(result, memory)


def _answering(result: Json, memory: bool) -> str:
    plain = "model.generate(input_ids, attention_mask=input_ids.new_ones(input_ids.shape), **options)"
    return ANSWERING.format(
        argument="messages" if result["chat"] else "text",
        encode=".apply_chat_template(messages, add_generation_prompt=True" if result["chat"] else "(text",
        options=result["decoding"],
        generate="generate(input_ids, **options)" if memory else plain,
        new="" if memory else ", input_ids.shape[1] :",
    )


def _plain(text: str) -> str:
    return "".join(f"\\{each}" if each in "\\`*[]<>|&#!" else each for each in " ".join(text.split()))
