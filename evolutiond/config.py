"""Loads the operator's settings: the defaults, under `evolutiond.toml`, under `EVOLUTIOND_SECTION__KEY`."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from evolutiond.core.errors import TaskError
from evolutiond.core.settings import Settings
from evolutiond.documents import describe, field_errors, read_toml

_PREFIX = "EVOLUTIOND_"


class _Layered(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(path: Path | None = None) -> Settings:
    """Relative paths among the settings start from the file's folder. Raises TaskError for any mistake."""
    document = read_toml(path) if path else {}
    sections: dict[str, Any] = {name: {} for name in (*document, *_sections_in_environment())}
    try:
        Settings.model_validate(sections)  # pydantic-settings passes over a misspelt section in silence.
        layered = _Layered(**document)
    except ValidationError as error:
        source = f"{path} or the {_PREFIX} variables" if path else f"the {_PREFIX} variables"
        raise TaskError(f"wrong setting in {source}: {describe(field_errors(error.errors()))}") from None
    except SettingsError as error:
        raise TaskError(f"a list or table in an {_PREFIX} variable must be JSON: {error}") from None
    return Settings.model_validate(_anchored(layered, path.absolute().parent if path else Path.cwd()))


def _sections_in_environment() -> list[str]:
    names = (name.upper() for name in os.environ)
    return [name[len(_PREFIX) :].split("__")[0].lower() for name in names if name.startswith(_PREFIX) and "__" in name]


def _anchored(value: Any, folder: Path) -> Any:
    """The settings that were given, as plain data, with every path made absolute."""
    if isinstance(value, Path):
        return folder / os.path.expanduser(value)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if isinstance(value, BaseModel):
        return {name: _anchored(getattr(value, name), folder) for name in value.model_fields_set}
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    return value
