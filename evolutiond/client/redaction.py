"""Blanks the value of any `api_key` in a task's settings and source files."""

import re
from pathlib import PurePosixPath

_NAME = r"api[_-]?key"
_TYPE = r":[ \t]*(?:&?str(?:ing)?|str[ \t]*\|[ \t]*None|Optional\[str\])[ \t]*"
_KEY = rf"""(?:["'][\w. -]{{0,64}}{_NAME}["']\]?|{_NAME})[ \t]*(?:(?:{_TYPE}|:)?=|:)[ \t]*"""
_STRING = (
    r"""(?<![\w\\])(?P<prefix>[rbfu]{0,2})"""
    r"""(?:(?P<long>"{3}|'{3})(?P<lines>[\s\S]*?)(?P=long)|(?P<short>["'])(?P<line>(?:\\.|[^\\\n])*?)(?P=short))"""
)
# Strings are matched whole, from the left, so that the end of `"api_key: "` is never taken for the start of a value.
_QUOTED = re.compile(rf"(?P<key>{_KEY})?{_STRING}", re.IGNORECASE)
_QUOTED_OR_BARE = re.compile(
    rf"""(?P<bare>{_KEY})(?!null\b|[~$`])[^\s"'#,}}][^\s,}}]*|{_QUOTED.pattern}""", re.IGNORECASE
)
_IN_HEADER_OR_URL = re.compile(rf"({_NAME}[:=][ \t]*)[\w-]{{16,}}", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\$?\{.*\}|\$\w+|\$\(.*\)|%s")
_YAML_BLOCK = re.compile(
    rf"""^((?P<indent>[ \t]*)[\w-]{{0,64}}{_NAME}["']?[ \t]*:)[ \t]*(?:[|>][+-]?)?[ \t]*"""
    r"(?:\r?\n(?P=indent)[ \t]+[^\s:#]+(?=\r?$))+",
    re.IGNORECASE | re.MULTILINE,
)
_UNQUOTED_FORMATS = {".yaml", ".yml", ".ini", ".cfg", ".conf", ".env", ".properties", ".sh"}
_DATA_FORMATS = {".jsonl", ".ndjson", ".csv", ".tsv"}  # A row that mentions an api_key is an example, not a credential.


def blank_api_keys(path: str, text: str) -> str:
    suffix = PurePosixPath(path).suffix.lower()
    if suffix in _DATA_FORMATS or not re.search(_NAME, text, re.IGNORECASE):
        return text
    if suffix not in _UNQUOTED_FORMATS:
        return _QUOTED.sub(_blanked, text)
    return _IN_HEADER_OR_URL.sub(r"\1", _QUOTED_OR_BARE.sub(_blanked, _YAML_BLOCK.sub(r'\1 ""', text)))


def _blanked(match: re.Match[str]) -> str:
    quote, content = match["long"] or match["short"], match["lines"] or match["line"] or ""
    if not quote:
        return f'{match["bare"]}""'
    if not match["key"]:  # It may hold settings or code in its turn.
        return match["prefix"] + quote + _QUOTED.sub(_blanked, content) + quote
    return match[0] if _PLACEHOLDER.fullmatch(content) else match["key"] + match["prefix"] + quote[0] * 2
