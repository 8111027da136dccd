"""What the README and the docs name exists: commands, options, keys, Python names, routes, pages and headings."""

import ast
import json
import pkgutil
import re
import shlex
import tomllib
from functools import cache, reduce
from itertools import dropwhile, takewhile
from typing import get_args

import pytest
import yaml
from fastapi.routing import iter_route_contexts
from markdown_it import MarkdownIt
from pydantic import BaseModel, ValidationError
from typer.main import get_command

from evolutiond.api.app import PAGES, ROUTERS
from evolutiond.cli import app
from evolutiond.client import Client, read_task
from evolutiond.client.tasks import parse_assignment
from evolutiond.core.settings import Settings
from evolutiond.documents import describe, field_errors
from evolutiond.kinds import load_kinds, template_folder
from tests.support.daemon import ROOT

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
KINDS = load_kinds()
MODELS = [Settings, *(kind.spec for kind in KINDS.values())]
COMMAND_LINE = get_command(app)
ROUTES = [
    (method, re.sub(r"\{.*?\}", "*", prefix + route.path))
    for prefix, routers in (("/v1", [each.router for each in ROUTERS]), ("", PAGES))
    for router in routers
    for route in iter_route_contexts(router.routes)
    for method in route.methods
]
OTHER_SERVERS_ROUTES = {"POST /chat/completions"}
OTHER_TOOLS_NAMES = ("evaluator.", "llm.system_message", "shinka.core", "shinka.llm")


@cache
def tokens(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def found(language, pattern=r"(?s).+"):
    """Each match in the fenced blocks of a language or, for None, in inline code; with its page's name."""
    matches = [
        (page.name, match[0])
        for page in MANUAL
        for token in tokens(page)
        if (token.type, token.info) == (("fence", language) if language else ("code_inline", ""))
        for match in re.finditer(pattern, token.content.replace("\\\n", ""))
    ]
    assert matches
    return matches


def check_each(check, matches):
    """Goes on after a fault, so that one run shows all that there is to mend."""
    failed = []
    for page, text in matches:
        try:
            check(text)
        except Exception as error:
            failed.append(f"{page}: {text}: {error!r}")
    assert not failed, "\n".join(failed)


def command_of(words):
    """The command that the first words name, and the words after them."""
    command = COMMAND_LINE
    while words and hasattr(command, "commands") and words[0].islower() and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def has_key(annotation, names):
    if not names or getattr(annotation, "__origin__", None) is dict:
        return True
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        field = annotation.model_fields.get(names[0])
        return field is not None and has_key(field.annotation, names[1:])
    return any(has_key(inner, names) for inner in get_args(annotation))


def check_key(key):
    if not any(has_key(model, key.split(".")) for model in MODELS):
        raise KeyError(key)


def refusal(model, document):
    try:
        model.model_validate(document)
    except ValidationError as error:
        return describe(field_errors(error.errors()))


def test_each_command_line_parses():
    def check(line):
        words = list(dropwhile(lambda word: "=" in word, shlex.split(line, comments=True)))
        command, rest = command_of(list(takewhile(lambda word: word not in ("&", "|", ">"), words[1:])))
        for assignment in command.make_context("evolutiond", rest).params.get("assignments") or ():
            check_key(parse_assignment(assignment)[0])

    check_each(check, found("sh", r"(?m)^(\w+=\S+ )*evolutiond .*"))


def test_each_command_in_the_text_has_the_options_that_it_is_given():
    def check(usage):
        command, rest = command_of(usage.removeprefix("evolutiond ").split())
        known = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        assert set(re.findall(r"--[a-z-]+", " ".join(rest))) <= known

    check_each(check, found(None, rf"^(evolutiond|{'|'.join(COMMAND_LINE.commands)}) .*"))


def test_each_toml_snippet_is_valid_as_settings_or_as_part_of_a_task():
    templates = [{}, *(read_task(template_folder(name)).spec for name in KINDS)]
    snippets, refused = found("toml"), []
    for at, (page, text) in enumerate(snippets):
        refusals = []
        for earlier in ["", *(other for name, other in snippets[:at] if name == page)]:  # It may build on one.
            for model, template in zip(MODELS, templates, strict=True):
                required = {key: template[key] for key, field in model.model_fields.items() if field.is_required()}
                refusals.append(refusal(model, required | tomllib.loads(earlier) | tomllib.loads(text)))
        if all(refusals):
            refused.append(f"{page}: {text}: {refusals[: len(MODELS)]}")
    assert not refused, "\n".join(refused)


def test_each_dotted_key_exists():
    tables = {name for model in MODELS for name in model.model_fields}
    keys = found(None, rf"^({'|'.join(tables)})(\.(?!(md|py|json|jsonl|yaml|zip|png)\b)[a-z_]+)+(?=$| =)")
    check_each(check_key, [(page, key) for page, key in keys if not key.startswith(OTHER_TOOLS_NAMES)])


def test_each_json_and_yaml_snippet_parses():
    check_each(json.loads, found("json"))
    check_each(yaml.safe_load, found("yaml"))


def test_each_python_snippet_compiles_and_its_names_exist():
    def check_imports(source):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("evolutiond"):
                for alias in node.names:
                    pkgutil.resolve_name(f"{node.module}:{alias.name}")

    with Client("http://127.0.0.1", "never used") as client:
        calls = [each for language in ("python", None) for each in found(language, r"(?<![\w.])client(\.\w+)+")]
        for owner, row in re.findall(r"(?m)^\| `(client[.\w]*)` \| (.*)", (ROOT / "docs/api.md").read_text()):
            calls += [("api.md", f"{owner}.{name}") for name in re.findall(r"`(\w+)`", row)]
        check_each(lambda call: reduce(getattr, call.split(".")[1:], client), calls)
    check_each(check_imports, found("python"))


def test_each_route_exists():
    def check(text):
        method, _, path = text.rpartition(" ")
        end = re.sub(r"/[A-Z][A-Z0-9]*(?=/|$)", "/*", path.removeprefix("..."))
        if not any(method in ("", each) and route.endswith(end) for each, route in ROUTES):
            raise KeyError(end)

    named = found(None, r"^((GET|POST|PUT|DELETE) (?=[./])|(?=/v1/))[^? ]+")
    check_each(check, [(page, route) for page, route in named if route not in OTHER_SERVERS_ROUTES])


def anchors(page):
    titles = [tokens(page)[at + 1].content for at, token in enumerate(tokens(page)) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the heading of each link and image that stays in the repository."""
    addresses = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
    parts = [address.partition("#") for address in addresses if address and "://" not in address]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [f"{file.name}#{anchor}" for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_leads_to_every_page():
    assert set(MANUAL[1:]) - {file for file, _ in links(MANUAL[0])} == set()
