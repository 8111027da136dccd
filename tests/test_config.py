import os
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from evolutiond.config import load_settings
from evolutiond.core.errors import TaskError
from evolutiond.core.settings import Settings

SHIPPED = Path(__file__).parent.parent / "evolutiond.toml"


@pytest.fixture(autouse=True)
def no_overrides(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("EVOLUTIOND_")]:
        monkeypatch.delenv(name)


def test_the_shipped_file_holds_the_defaults():
    assert load_settings(SHIPPED).model_dump() == Settings().model_dump()


def test_the_shipped_file_explains_every_key():
    tables = dict(re.findall(r"^\[(\w+)\]\n(.*?)(?=^\[|\Z)", SHIPPED.read_text(), re.MULTILINE | re.DOTALL))
    for name, section in Settings():
        assert isinstance(section, BaseModel)
        for key in type(section).model_fields:
            explained = rf"^# .+\n(# )?({key} = |\[{name}\.{key}\.)"
            assert re.search(explained, tables[name], re.MULTILINE), f"{name}.{key}"


def test_the_environment_overrides_single_keys_of_the_file(tmp_path, monkeypatch):
    path = tmp_path / "evolutiond.toml"
    text = '[llm]\r\nmodel = "a"\r\nconcurrency = 2\r\n[llm.endpoints.judge]\r\nmodel = "b"\r\nconcurrency = 3\r\n'
    path.write_bytes(text.encode("utf-8-sig"))
    monkeypatch.setenv("EVOLUTIOND_LLM__MODEL", "7")
    monkeypatch.setenv("EVOLUTIOND_LLM__ENDPOINTS__JUDGE__MODEL", "c")
    monkeypatch.setenv("EVOLUTIOND_WORKERS__DEVICES", '["cpu"]')
    monkeypatch.setenv("EVOLUTIOND_TOKEN", "not__a_setting")
    settings = load_settings(path)
    assert (settings.llm.model, settings.llm.concurrency, settings.workers.devices) == ("7", 2, ["cpu"])
    assert (settings.llm.endpoints["judge"].model, settings.llm.endpoints["judge"].concurrency) == ("c", 3)


def test_paths_start_from_the_files_folder(tmp_path):
    (tmp_path / "c.toml").write_text('[telemetry]\ndb_path = "db"\n[workers]\nmodel_roots = ["~/m", "/abs"]')
    settings = load_settings(tmp_path / "c.toml")
    assert settings.telemetry.db_path == tmp_path / "db"
    assert settings.workers.model_roots == [Path.home() / "m", Path("/abs")]


@pytest.mark.parametrize(
    ("text", "variables", "cause"),
    [
        ("[populaton]", {}, "did you mean 'population'"),
        ("[population]\nSize = 4", {}, "population: unknown key 'Size'; did you mean 'size'"),
        ('base_url = "sk-secret"', {}, r"'base_url'; it belongs under \[llm\]"),
        ("[llm]\napi_key_env = sk-secret", {}, "line 2, .* text needs quotes"),
        ("[population]\nsize = 1", {}, "population.size: .* greater than or equal to 2"),
        ('[llm]\napi_key = "sk-secret"', {}, "did you mean 'api_key_env'"),
        ("", {"EVOLUTIOND_WORKER__CPU": "2"}, "did you mean 'workers'"),
        ("", {"EVOLUTIOND_LLM__BASEURL": "sk-secret"}, "did you mean 'base_url'"),
        ("", {"EVOLUTIOND_WORKERS__DEVICES": "cpu"}, "workers"),
    ],
)
def test_a_mistake_is_named_without_its_value(tmp_path, monkeypatch, text, variables, cause):
    (tmp_path / "c.toml").write_text(text)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(TaskError, match=cause) as error:
        load_settings(tmp_path / "c.toml")
    assert "sk-secret" not in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TaskError, match=r"cannot read .*absent\.toml"):
        load_settings(tmp_path / "absent.toml")
