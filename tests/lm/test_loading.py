import json

import pytest
from tokenizers import processors
from transformers import AutoTokenizer

from evolutiond.core.errors import TaskError
from evolutiond.lm.datasets import Example
from evolutiond.lm.loading import LanguageModel, ModelSource, resident_model
from tests.tiny_models import VOCABULARY, save_tiny_model


@pytest.fixture
def source(tmp_path):
    return ModelSource(str(save_tiny_model(tmp_path)), None, "float32", "cpu")


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_repository_chooses_neither_kernels_nor_another_base_model(source, tmp_path):
    edit(tmp_path / "config.json", attn_implementation="someone/kernel")
    assert source.load().config._attn_implementation == "sdpa"
    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "elsewhere"}')
    with pytest.raises(TaskError, match="is an adapter"):
        source.load()


def test_a_model_stays_loaded_until_its_folder_is_saved_anew(source, tmp_path):
    first = resident_model(source)
    assert resident_model(source) is first
    save_tiny_model(tmp_path, "qwen3")
    assert resident_model(source).engine.model.config.model_type == "qwen3"


def test_the_template_gets_its_columns_and_a_reference_ends_as_a_turn_does(source, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.chat_template = (
        "{{ mood }}{{ tools[0].name if tools }}{% for m in messages %}{{ m.content }}.{% endfor %}"
    )
    tokenizer.save_pretrained(tmp_path)
    edit(tmp_path / "generation_config.json", eos_token_id=[0, VOCABULARY.index(".")])
    lm = LanguageModel(source)
    columns = {"tools": [{"name": "T"}], "chat_template_kwargs": {"mood": "M", "chat_template": "other"}}
    example = Example([{"role": "user", "content": "q"}], "ok", columns, "")
    assert lm.decode([lm.prompt_tokens(example), lm.reference_tokens(example)]) == ["MTq.", "ok."]


def with_tokenizer(source, **fields):
    tokenizer = AutoTokenizer.from_pretrained(source.name, **fields)
    tokenizer.save_pretrained(source.name)
    return LanguageModel(source)


def test_the_token_that_closes_a_turn_stops_an_answer_even_if_the_model_does_not_declare_it(source):
    lm = with_tokenizer(source, chat_template="{% for m in messages %}{{ m.content }}\n<user>{% endfor %}")
    assert lm.stop_tokens == (0, 1)
    assert lm.reference_tokens(Example([{"role": "user", "content": "q"}], "ok", {}, ""))[-1] == 1
    assert lm.reference_tokens(Example("q", "ok", {}, ""))[-1] == 0


def test_a_prompt_that_starts_with_the_first_token_does_not_get_a_second(source):
    lm = with_tokenizer(source, bos_token="<user>")
    lm.tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("<user> $A", None, [("<user>", 1)])
    for prompt in ("a", "<user>a"):
        assert lm.prompt_tokens(Example(prompt, None, {}, "")) == [1, VOCABULARY.index("a")]


@pytest.mark.parametrize(
    ("text", "fields"), [("?1:ok", {"content": "ok", "calls": 1}), ("?x:ok", {"content": "?x:ok"})]
)
def test_a_completion_is_parsed_as_its_tokenizer_says(source, text, fields):
    parts = {"calls": {"open": "?", "close": ":", "content": "json"}, "content": {"content": "text"}}
    lm = with_tokenizer(source, response_template={"start_anchor": "<assistant>", "fields": parts})
    assert lm.message(lm.ask("q"), lm.tokenizer.encode(f"{text}<end>"), text) == {"role": "assistant", **fields}
