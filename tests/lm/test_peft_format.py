import json

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model

from evolutiond.core.errors import TaskError
from evolutiond.lm.engine import Engine
from evolutiond.lm.peft_format import CONFIG, WEIGHTS, Origin, read_adapter, write_adapter
from tests.lm.parity import peft_logits
from tests.tiny_models import tiny_model

PROMPT, COMPLETION = [5, 6, 7], [8, 9]


def trained_elsewhere(folder, architecture="llama", **options):
    usual = {"r": 4, "lora_alpha": 3, "target_modules": ["q_proj", "v_proj"], "init_lora_weights": False}
    model = get_peft_model(tiny_model(architecture), LoraConfig(**usual | options)).eval()
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 9}},
        {"target_modules": "all-linear", "exclude_modules": ["up_proj"], "bias": "all"},
        {"target_modules": r".*\.1\.mlp\..*_proj", "alpha_pattern": {"^model.layers.1.mlp.(up|down)_proj": 7}},
        {"layers_to_transform": 1, "layers_pattern": "layers"},
    ],
    ids=str,
)
def test_an_adapter_from_peft_is_read_and_written_with_the_same_effect(tmp_path, options):
    expected = peft_logits(trained_elsewhere(tmp_path, **options), PROMPT, COMPLETION)
    engine = Engine(tiny_model())
    adapter = read_adapter(tmp_path, engine.shapes)
    torch.testing.assert_close(engine.logits(adapter, [PROMPT], [COMPLETION])[0], expected)
    config, weights = write_adapter(adapter, Origin("tiny", None, 2.0, transposed=False))
    (tmp_path / CONFIG).write_text(config)
    (tmp_path / WEIGHTS).write_bytes(weights)
    torch.testing.assert_close(
        peft_logits(PeftModel.from_pretrained(tiny_model(), tmp_path), PROMPT, COMPLETION), expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_dora": True}, "it sets use_dora"),
        ({"layer_replication": [(1, 2), (0, 1)]}, "it sets layer_replication"),
        ({"init_lora_weights": "OLoRA"}, "alters the base model"),
        ({"modules_to_save": ["lm_head"]}, "holds base_model.model.lm_head.weight"),
        ({"architecture": "qwen3"}, "do not fit this model"),
    ],
)
def test_an_adapter_that_would_act_differently_is_refused(tmp_path, options, message):
    trained_elsewhere(tmp_path, **options)
    with pytest.raises(TaskError, match=message):
        read_adapter(tmp_path, Engine(tiny_model()).shapes)


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"layers_to_transform": [0]}, "does not target model.layers.1"), ({"init_lora_weights": "astra"}, "alters")],
)
def test_the_configuration_counts_as_well_as_the_tensors(tmp_path, edit, message):
    trained_elsewhere(tmp_path)
    (tmp_path / CONFIG).write_text(json.dumps(json.loads((tmp_path / CONFIG).read_text()) | edit))
    with pytest.raises(TaskError, match=message):
        read_adapter(tmp_path, Engine(tiny_model()).shapes)
