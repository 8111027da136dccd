"""What holds for every command, so that a new one cannot lack it."""

import os
import re
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from evolutiond.cli import app
from evolutiond.cli.options import EXIT_MEANINGS, Exit
from tests.support.daemon import ROOT

MANUAL = (ROOT / "docs" / "cli.md").read_text()


def walk(command, words=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, (*words, name)) if hasattr(inner, "commands") else [(" ".join((*words, name)), inner)]


COMMANDS = dict(walk(get_command(app)))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_json_help_and_completion(name):
    command = COMMANDS[name]
    assert command.help
    assert any("--json" in parameter.opts for parameter in command.params)
    assert not [parameter.name for parameter in command.params if not parameter.help]
    named = [each for each in command.params if re.fullmatch(r"\[?(ID|MODULE)\]?(\.\.\.)?", each.metavar or "")]
    assert not [each.name for each in named if each._custom_shell_complete is None]


def test_the_manual_has_every_command_and_exit_code():
    assert len(COMMANDS) > 40
    rows = " ".join(re.findall(r"^\| (`evolutiond .*?) \|", MANUAL, re.MULTILINE))
    assert not [name for name in COMMANDS if not re.search(rf"`(evolutiond )?{name}[ `]", rows)]
    shown = CliRunner().invoke(app, ["--help"]).output
    for code in Exit:
        assert f"| {code:d} | {EXIT_MEANINGS[code]}" in MANUAL
        assert f"{code:d}  {EXIT_MEANINGS[code]}" in shown


def test_help_loads_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "evolutiond", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not {"fastapi", "sqlalchemy", "httpx", "pydantic", "numpy", "torch", "rich"} & loaded


def test_bash_completes_with_the_script_that_is_shown(tmp_path):
    script = """
        eval "$(_EVOLUTIOND_COMPLETE=source_bash evolutiond)"
        try() { COMP_WORDS=(evolutiond "$@"); COMP_CWORD=$#; _evolutiond_completion evolutiond; echo ${COMPREPLY[@]}; }
        try exa; try example start bin; try show ''
    """
    program = tmp_path / "evolutiond"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m evolutiond "$@"\n')
    program.chmod(0o700)
    env = {name: value for name, value in os.environ.items() if not name.startswith("EVOLUTIOND_")}
    env |= {"PATH": f"{tmp_path}:{env['PATH']}", "EVOLUTIOND_DATA_DIR": str(tmp_path / "no-daemon")}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("example\nbin-packing\n\n", "")


def test_a_command_that_asks_a_daemon_loads_nothing_that_only_others_need(tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "evolutiond", "ls", "--data-dir", tmp_path / "none"]
    done = subprocess.run(line, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "httpx" in loaded) == (Exit.UNREACHABLE, True)
    assert not {"evolutiond.config", "evolutiond.core.versions", "rich.progress"} & loaded
