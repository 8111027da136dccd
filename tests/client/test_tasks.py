import os
from pathlib import PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolutiond.client import read_task, tasks
from evolutiond.client.redaction import blank_api_keys
from evolutiond.client.tasks import parse_assignment
from evolutiond.core.errors import TaskError
from evolutiond.protocol import MAX_BLOB_BYTES, check_task_path

DOCUMENT = 'name = "t"\nkind = "toy"\n\ngoal = """a\nb"""\n[budget]\nevaluations = 5\n'
SPEC = {"name": "t", "kind": "toy", "goal": "a\nb", "budget": {"evaluations": 5}}


@pytest.fixture
def task(tmp_path):
    (tmp_path / "task").mkdir()
    (tmp_path / "task" / "experiment.toml").write_text(DOCUMENT)
    return tmp_path / "task"


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


@pytest.mark.parametrize("name", ["experiment.toml", "Experiment.TOML"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_document_is_read_as_editors_save_it(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(DOCUMENT.replace("\n", "\r\n").encode(encoding))
    assert read_task(tmp_path).document(pytest.fail) == {**SPEC, "files": {}}
    assert read_task(tmp_path / name).spec == SPEC


def test_text_goes_unchanged_and_binary_or_large_files_go_as_blobs(task):
    write(task, {"a.py": b"\xef\xbb\xbfx = 1\r\n", "lib/w.bin": b"\xff\0", "big.txt": b"x" * 5_000_000})
    files = read_task(task).document(lambda data: f"{len(data)} bytes")["files"]
    assert files == {"a.py": "\ufeffx = 1\r\n", "lib/w.bin": {"blob": "2 bytes"}, "big.txt": {"blob": "5000000 bytes"}}


def test_secrets_environments_old_outputs_and_links_that_leave_stay_behind(task):
    unsent = [".env", ".git/config", "env/pyvenv.cfg", "__pycache__/a.pyc", "out/.evolutiond-output", "evolutiond.toml"]
    unsent += ["__MACOSX/a.py", "Icon\r", "Thumbs.db"]
    write(task, dict.fromkeys([*unsent, "out/a.py", "lib/a.py", "../secret"], b"x"))
    links = {"away": "../secret", "up": "..", "lib/loop": "..", "keys": ".env", "gone": "nowhere", "self": "self"}
    for name, target in {**links, "alias.py": "lib/a.py"}.items():
        (task / name).symlink_to(target)
    os.mkfifo(task / "pipe")
    read = read_task(task)
    assert set(read.files) == {"lib/a.py", "alias.py"}
    assert set(read.skipped) == {*(name.split("/")[0] for name in unsent), *links, "pipe"}


@pytest.mark.parametrize(
    ("name", "text", "blanked"),
    [
        ("config.yaml", "llm:\r\n  api_key: sk-1 # mine\r\n  model: m", 'llm:\r\n  api_key: "" # mine\r\n  model: m'),
        ("config.YML", "models: [{api_key: sk-1, n: 1}]", 'models: [{api_key: "", n: 1}]'),
        ("config.yml", "api_key: >-\n  sk-1\nmodel: m\n", 'api_key: ""\nmodel: m\n'),
        ("config.yml", "api_key: 'sk-1'", "api_key: ''"),
        ("a.json", '{"apiKey": "sk-\\"1", "b": "c"}', '{"apiKey": "", "b": "c"}'),
        ("a.toml", 'api_key = """\nsk-1"""\nb = "c"', 'api_key = ""\nb = "c"'),
        ("a.py", 'OPENAI_API_KEY: str = "sk-1"\nf(api_key="sk-1")', 'OPENAI_API_KEY: str = ""\nf(api_key="")'),
        ("a.py", 'f(api_key=key); api_key == "x"; api_key_env = "KEY"', None),
        ("config.yaml", "api_key: null\nb:\n  api_key: ${KEY}\napi_key:\nc: d", None),
        ("train.jsonl", '{"api_key": "example"}', None),
        ("a.py", 'print("api_key: ", key, "!"); url = "?api_key=" + key + "&n=1"', None),
        ("a.py", "print(f\"api_key='{key}'\", 'api_key: ', end='')", None),
        ("a.c", 'printf("api_key: "); puts("none");', None),
        ("a.sh", 'echo "api_key: $KEY"; API_KEY=$(cat key); API_KEY="$1"', None),
        ("a.sh", 'curl -H "api-key: sk-0123456789abcdef" "$URL"', 'curl -H "api-key: " "$URL"'),
        ("a.py", 'os.environ["MY_API_KEY"] = "sk-1"', 'os.environ["MY_API_KEY"] = ""'),
        ("a.py", "# Don't use api_key = 'sk-1'", "# Don't use api_key = ''"),
        ("a.py", """body = '{"api_key": "sk-1"}'""", """body = '{"api_key": ""}'"""),
        ("a.yml", "note: 'mine\n  too'\n'api_key': sk-1", "note: 'mine\n  too'\n'api_key': \"\""),
        ("a.json", '{"llm.api_key": "sk-1"}', '{"llm.api_key": ""}'),
    ],
)
def test_api_keys_are_blanked_and_nothing_else(name, text, blanked):
    assert blank_api_keys(name, text) == (blanked or text)


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.lists(st.sampled_from(["api_key", ":", "=", " ", "x", ",", ")"])).map("".join), max_size=4))
def test_printing_the_words_changes_no_source(texts):
    source = f"print({', key, '.join(map(repr, texts))})\n"
    assert blank_api_keys("a.py", source + "api_key = 'sk-1'") == source + "api_key = ''"


def test_a_blanked_file_is_named_and_left_alone_on_disk(task):
    write(task, {"config.yaml": b"api_key: sk-1"})
    read = read_task(task, {"llm.api_key": "sk-2"})
    assert (read.blanked, "sk-" in str(read.document(pytest.fail))) == (["config.yaml"], False)
    assert (task / "config.yaml").read_bytes() == b"api_key: sk-1"


@pytest.mark.parametrize(
    ("text", "value"),
    [("200", 200), ("1e-3", 0.001), ("true", True), ('["a"]', ["a"]), ('"7"', "7"), ("", ""), ("a=b c", "a=b c"),
     ("007", "007"), ("1 # one", "1 # one"), ("1,", "1,"), ("1]\nb = [2", "1]\nb = [2")],
)  # fmt: skip
def test_an_assigned_value_is_toml_or_else_text(text, value):
    assert parse_assignment(f"a.b={text}") == ("a.b", value)


def test_overrides_change_one_key_and_the_digest(task):
    changed = read_task(task, {"budget.seconds": 9, "search.sigma": 0.1})
    assert changed.spec == {**SPEC, "budget": {"evaluations": 5, "seconds": 9}, "search": {"sigma": 0.1}}
    assert changed.digest() != read_task(task).digest() == read_task(task).digest()


@pytest.mark.parametrize(
    ("text", "overrides", "cause"),
    [
        ("name = ", {}, "not valid TOML"),
        ("a = 1\nname = “t”", {}, "line 2, .* curly quote “"),
        ("name =\xa01", {}, "no-break space"),
        ('evolve = "src\\main.py"', {}, "write a path with /"),
        ("timeout_seconds = 1,5", {}, "with no comma"),
        ("judge = True", {}, "true and false are in lower case"),
        ("[budget]\ntarget = inf", {}, "budget.target: inf is not a finite number"),
        ("name = 2027-01-02", {}, "name: 2027-01-02"),
        (DOCUMENT, {"name.first": 1}, "name is not a table"),
    ],
)
def test_a_wrong_document_is_named(task, text, overrides, cause):
    (task / "experiment.toml").write_text(text)
    with pytest.raises(TaskError, match=cause):
        read_task(task, overrides)


@pytest.mark.parametrize(
    ("names", "given", "advice"),
    [
        (["unpacked/experiment.toml"], "", "did you mean .*unpacked"),
        (["experiment.toml.txt", "evaluator.py"], "", r"rename experiment\.toml\.txt"),
        (["experiment.yaml"], "", "must be TOML"),
        (["task.zip"], "task.zip", "unpack it first"),
    ],
)
def test_what_is_nearly_a_task_is_told_what_it_lacks(tmp_path, names, given, advice):
    write(tmp_path, dict.fromkeys(names, b""))
    with pytest.raises(TaskError, match=advice):
        read_task(tmp_path / given)


def test_no_api_key_is_sent_in_another_encoding(task):
    write(task, {"a.yaml": "# café\napi_key: sk-1".encode("cp1252")})
    assert read_task(task).files["a.yaml"] == '# café\napi_key: ""'.encode("cp1252")
    write(task, {"a.yaml": "api_key: sk-1".encode("utf-16")})
    with pytest.raises(TaskError, match=r"a\.yaml has an api_key.* save the file as UTF-8"):
        read_task(task)


def test_a_folder_past_a_limit_is_refused_unread(task, monkeypatch):
    with (task / "huge").open("wb") as file:
        file.truncate(MAX_BLOB_BYTES + 1)
    with pytest.raises(TaskError, match="huge is larger than the limit of 256 MiB"):
        read_task(task)
    write(task, dict.fromkeys(["a", "b", "huge"], b""))
    monkeypatch.setattr(tasks, "MAX_FILES", 2)
    with pytest.raises(TaskError, match="limit of 2 files"):
        read_task(task)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(["a", "é", ".", "..", "/", "\\", "\0", "\n", " ", "~"])).map("".join))
def test_an_accepted_path_stays_inside_its_folder(path):
    try:
        joined = str(PurePosixPath("/task") / check_task_path(path))
    except ValueError:
        return
    assert os.path.normpath(joined) == joined == f"/task/{path}"
