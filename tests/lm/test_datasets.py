import csv
import io
import json
import re

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolutiond.core.errors import TaskError
from evolutiond.lm import datasets
from evolutiond.lm.datasets import Example, read_examples, split

ROWS = [{"prompt": "Agent, number?", "completion": "007"}, {"prompt": "Größe; 大小?", "completion": "1.50"}]
CLEAN = 'prompt,completion\n"Agent, number?",007\nGröße; 大小?,1.50\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "blob"

    def read(name, content, columns=None):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [(example.prompt, example.reference) for example in read_examples(path, name, columns)]

    return read


def parquet(rows=ROWS):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CLEAN),
        ("A.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("a.csv", 'My questions;\n;\n Prompt ;COMPLETION;\nAgent, number?;007;\n;;\n"Größe; 大小?";1.50;\n\n'),
        ("a.tsv", "prompt\tcompletion\nAgent, number?\t007\nGröße; 大小?\t1.50"),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.parquet", parquet()),
        ("a.csv", "Tickets, text, 2026\n" + CLEAN),
        ("a.csv", "Prompt\n\n" + CLEAN.replace("prompt", "prompt\xa0")),
        ("a.csv", "sep=,\n" + CLEAN.replace("007\n", "007\n\ufeffprompt,completion\n")),
        ("a.txt", "| prompt | completion |\n|---|---|\n| Agent, number? | 007 |\n| Größe; 大小? | 1.50 |"),
        ("a.json", "".join(f"\ufeff{json.dumps(row)}\n" for row in ROWS)),
        ("a.jsonl", json.dumps(ROWS)),
        ("a.csv", ',prompt,completion,\n0,"Agent, number?",007,a note\n1,Größe; 大小?,1.50,\n'),
    ],
    ids=range(14),
)
def test_files_as_people_save_them_give_the_same_rows(read, name, content):
    assert read(name, content) == [tuple(row.values()) for row in ROWS]


def test_one_column_needs_no_quotes_around_commas(read):
    assert read("a.csv", 'prompt\nWell, why?\n"Yes, so"\n') == [("Well, why?", None), ("Yes, so", None)]


def test_a_files_own_column_names_give_chat_prompts(read):
    sheet = 'Tickets\nNo.;"Re\u0301sume\u0301, full";Team;Prompt\n1;Hi;Sales;Be brief\n'
    columns = {"user": "résumé, FULL", "completion": "team", "system": "Prompt"}
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    assert read("a.csv", sheet, columns) == [(messages, "Sales")]
    assert read("a.jsonl", '{"Q": "Hi", "A": 4}', {"prompt": "q", "completion": "a"}) == [("Hi", "4")]
    with pytest.raises(TaskError, match=r"line 3: no column is named 'teams'; .* did you mean 'Team'"):
        read("a.csv", sheet, columns | {"completion": "teams"})
    with pytest.raises(TaskError, match=r"line 2: .* found 'No.', 'Message'. Name yours in experiment.toml"):
        read("a.csv", "Tickets\nNo.;Message\n1;Hi\n", {})


def test_a_small_parquet_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(datasets, "MAX_BYTES", 10_000)
    with pytest.raises(TaskError, match="unpacked, is larger than the limit"):
        read("a.parquet", parquet(ROWS * 1000))


def test_trls_forms(read):
    user, answer = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
    rows = [
        {"prompt": [user], "completion": [answer]},
        {"messages": [user, answer | {"role": "Assistant "}]},
        {"text": "Once"},
        {"prompt": "Hi", "completion": float("nan")},
        {"prompt": [user | {"tool_calls": None}], "completion": [answer, user, answer]},
    ]
    assert read("a.json", json.dumps(rows)) == [
        ([user], "Hello"),
        ([user], "Hello"),
        ("", "Once"),
        ("Hi", None),
        ([user, answer, user], "Hello"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'prompt,completion\n"two\nlines",b\nc,d,e\n', "a.csv, line 4: more cells"),
        ("a.csv", 'prompt,completion\na,b\n"open,c\n', "a.csv, line 3"),
        (
            "a.csv",
            "Quiz\nquestion,answer\nSMS?,text\na,b\n",
            "line 2: no column is named prompt.* 'question', 'answer'",
        ),
        ("a.csv", "text,completion\na,b\n", "line 2: .* its completion would be lost"),
        ("a.csv", "prompt,completion\na,#NAME?\n", "line 2: completion is #NAME"),
        ("a.csv", "prompt\n\"[{'role': 'user', 'content': 'a'}]\"", "line 2: .* save these rows as JSON Lines"),
        ("a.tsv", 'prompt\tcompletion\n"Hi" he said\tb', 'line 2: a cell opens with "'),
        ("a.csv", "prompt\nCafé".encode("cp1252"), "line 2: the byte 0xE9 is not UTF-8"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "\\ud83d"}', "line 2: not valid JSON .*ud83d"),
        ("a.jsonl", '{"messages": [{"role": "human", "content": "a"}]}', "write user and assistant"),
        ("a.jsonl", '{"prompt": "a", "completion": "b", "label": false}', "marks a bad completion"),
        ("a.csv", "prompt,completion\na,b\nTotal: 1\n", "line 3: 'Total: 1' has no"),
        ("a.csv", "prompt,Prompt\na,b\n", "same name"),
        ("a.csv", "prompt,completion\n,b\n", "line 2: the prompt is empty"),
        ("a.csv", CLEAN.encode("utf-16"), "save the file as UTF-8"),
        (
            "a.jsonl",
            '{"prompt": "a"}\n\n{"question": "b"}',
            "line 3: no column is named prompt, messages or text; found 'question'",
        ),
        ("a.jsonl", '{"prompt": [{"role": "user"}]}', "needs a role and a content"),
        ("a.json", '{\n"rows": []}', "must be one list of rows"),
        ("a.parquet", "no", "not a readable Parquet file"),
        ("a.xlsx", "no", "must be .jsonl"),
        ("a.csv", "prompt,\nHi,Hello\n", "line 2: 'Hello' is in column 2, which has no name"),
        ("a.csv", "prompt,completion,\nWell, why?,So,\n", "line 2: 'So' is in column 3"),
    ],
    ids=range(22),
)
def test_a_bad_row_is_named(read, name, content, message):
    with pytest.raises(TaskError, match=message):
        read(name, content)


cells = st.text(st.sampled_from('ab ,;|\t"\n0é\u2028'), min_size=1).map(lambda text: f"x{text}y")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_table_survives_csv_and_json_lines(read, rows, separator):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("prompt", "completion"), *rows])
    assert read("a.csv", buffer.getvalue()) == rows
    lines = (json.dumps({"prompt": prompt, "completion": answer}, ensure_ascii=False) for prompt, answer in rows)
    assert read("a.jsonl", "\n".join(lines)) == rows


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["prompt", "text", "a", *',;"\n\r\0[]{}:\\'])).map("".join),
    st.sampled_from(["a.csv", "a.json"]),
)
def test_any_text_gives_rows_or_a_message_that_names_the_place(read, text, name):
    try:
        assert read(name, text)
    except TaskError as error:
        message = str(error)
        assert re.match(rf"{name}(, (line|row) \d+: | has no rows)", message)


@settings(derandomize=True)
@given(st.lists(st.sampled_from("abcdefg"), min_size=1), st.integers(0, 9))
def test_a_split_loses_no_row_and_parts_no_equal_prompts(prompts, seed):
    rest, taken = split([Example(prompt, None, {}, "") for prompt in prompts], 0.3, 100, seed)
    assert sorted(example.prompt for example in rest + taken) == sorted(prompts)
    assert not {example.prompt for example in rest} & {example.prompt for example in taken}
