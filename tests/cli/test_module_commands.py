"""The commands for modules, against a real daemon. They run in this process: one of its own each would be slow."""

import json

import pytest
from typer.testing import CliRunner

from evolutiond.cli import app
from evolutiond.cli.arguments import seconds_of, span_of
from evolutiond.core.errors import TaskError

HOSTILE = "[red]x[/blue] \x1b[2J"


def invoke(daemon, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--data-dir", str(daemon.data.path)])


def test_a_module_is_managed_from_its_task_to_its_deletion(toy_daemon, tmp_path):
    def text(*arguments):
        done = invoke(toy_daemon, *arguments)
        assert done.exit_code == 0, (done.output, done.exception)
        assert "\x1b" not in done.stdout
        return done.stdout

    def data(*arguments):
        return json.loads(text(*arguments, "--json"))

    (task := tmp_path / "task").mkdir()
    (task / "experiment.toml").write_text(
        f'name = "nursed"\nkind = "heir"\npromote = "auto"\nremark = {json.dumps(HOSTILE)}\n'
    )
    assert data("module", "add", task)["name"] == "nursed"
    assert not data("module", "deactivate", "nursed")["active"]
    assert data("module", "activate", "nursed")["active"]
    assert data("module", "update", "nursed", task, "--set", "budget.evaluations=9")["spec"]["budget"]

    assert "new champion; 2 strategies added" in text("sleep", "nursed", "--set", "budget.evaluations=5")
    cycle = data("cycle", "ls")[-1]
    assert data("cycle", "show", cycle["id"][:8]) == cycle
    assert cycle["id"] in text("cycle", "ls")
    assert "nursed" in text("module", "ls")
    assert "KeyError: 'key" in text("module", "show", "nursed")
    experiment = cycle["runs"][0]["experiment"]
    for command in (["strategy", "ls", "nursed"], ["stones", "--module", "nursed"], ["innovations", experiment]):
        assert "[red]x[/blue] \\x1b[2J" in text(*command)
        assert len(data(*command)) == (2 if "strategy" in command else 3)
    for archive in ("stones", "innovations"):
        for owner in ([experiment], ["--module", "nursed"]):
            [entry] = [each["id"] for each in data(archive, *owner) if each["score"] == 3]
            assert f"\n{entry} " in text(archive, *owner)
            text(archive, *owner, "--export", entry, "--out", folder := tmp_path / archive / entry)
            assert ((folder / "n.txt").read_text(), (folder / "weights").read_text()) == ("n = 3\n", "w3")
    assert "level" in text("diversity", experiment)
    assert "perf" in text("genomes", experiment)

    text("module", "export", "nursed", "--out", tmp_path / "out")
    assert (tmp_path / "out/n.txt").read_bytes() == b"n = 4\r\n"
    assert data("strategy", "export", "nursed", tmp_path / "s.zip")["strategies"] == 2
    assert data("strategy", "rm", "nursed", data("strategy", "ls", "nursed")[1]["id"][:6])["deleted"]
    assert text("strategy", "import", "nursed", tmp_path / "s.zip") == "1 strategy added, 1 already known\n"

    yearly = ("schedule", "set", "yearly", "nursed")
    assert "01-01 03:00:00 JST" in text(*yearly, "--cron", "0 3 1 1 *", "--timezone", "Asia/Tokyo")
    assert data(*yearly, "--every", "52w", "--set", "budget.seconds=60")["budget"]["seconds"] == 60
    assert "every 364d" in text("schedule", "ls")
    assert data("schedule", "rm", "yearly")["deleted"]
    assert text("module", "rm", "nursed") == "nursed deleted\n"


def test_a_shared_name_shows_the_newest_experiment_and_changes_none(toy_daemon):
    document = {"name": "namesake", "kind": "heir", "budget": {"evaluations": 2}}
    older, newer = (toy_daemon.wait(toy_daemon.client.submit(document).id).id for _ in range(2))
    for command in ("show", "watch", "genomes", "diversity", "stones", "innovations"):
        done = invoke(toy_daemon, command, "namesake", "--json")
        assert done.stdout == invoke(toy_daemon, command, newer, "--json").stdout != ""
        assert f"{newer}, the newest of 2" in done.stderr
    for command in ("rm", "cancel", "pause", "resume"):
        assert f"{newer} (succeeded), {older} (succeeded)" in str(invoke(toy_daemon, command, "namesake").exception)


def test_a_refused_schedule_exits_with_2_and_the_cause(toy_daemon):
    done = toy_daemon.command("schedule", "set", "nightly", "--cron", "0 3 * *")
    assert (done.returncode, done.stdout) == (2, "")
    assert "it has 4 fields, and needs 5" in done.stderr


def test_a_refusal_says_what_would_do(make_toy_daemon):
    def refusal(*arguments):
        return str(invoke(daemon, *arguments).exception)

    daemon = make_toy_daemon().start()
    assert "module add TASK" in refusal("sleep")
    daemon.client.modules.create({"name": "poly", "kind": "heir"})
    daemon.client.modules.deactivate("poly")
    assert "module activate poly" in refusal("sleep")
    assert "did you mean 'poly'?" in refusal("module", "show", "ploy")
    assert refusal("schedule", "set", "rare", "--every", "400d") == "--every must be from 1s to 366d"


def test_a_cron_line_without_quotes_is_not_taken_for_modules():
    done = CliRunner().invoke(app, ["schedule", "set", "nightly", "--cron", "0", "3", "*", "*", "*"])
    assert "in quotes" in str(done.exception)


def test_an_interval_needs_its_units():
    assert [seconds_of(span) for span in ("90s", "1.5H", " 1d 12h ")] == [90, 5400, 129_600]
    for span in ("90", "", "5 months", "-1h"):
        with pytest.raises(TaskError, match="units"):
            seconds_of(span)


@pytest.mark.parametrize("span", ["1s", "1.5s", "1m30s", "6h", "1d12h", "365d23h59m59.1s"])
def test_an_interval_is_shown_as_it_is_typed(span):
    assert span_of(seconds_of(span)) == span
