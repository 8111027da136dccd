"""The commands, as processes, on the toy kind."""

import fcntl
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import pytest

from evolutiond.cli import doctor
from evolutiond.cli.guests import guest_lock
from evolutiond.cli.manage import reading
from evolutiond.cli.progress import follow
from evolutiond.client import Client, Unreachable
from evolutiond.client.discovery import discover
from evolutiond.core.errors import TaskError
from evolutiond.data_folder import LOCK_NAME
from tests.support.commands import invoke
from tests.support.daemon import PATIENCE_SECONDS, end_process, eventually
from tests.support.toys import Toy

HOSTILE = "[red]x[/blue] \x1b[2J :smile:"


def toy_task(folder, *, held=False, evaluations=4):
    folder.mkdir(exist_ok=True)
    controls = folder / ".controls"
    controls.mkdir()
    if held:
        (controls / "hold").touch()
    document = f'name = "{folder.name}"\nkind = "toy"\ncontrols = "{controls}"\nremark = {json.dumps(HOSTILE)}\n'
    (folder / "experiment.toml").write_text(f"{document}[budget]\nevaluations = {evaluations}\n")
    return folder


def spawn_run(daemon, task):
    """Starts `evolutiond run`, and waits until its experiment has been stored and is at work."""
    log = task.with_suffix(".log")
    log.unlink(missing_ok=True)
    process = daemon.spawn("run", task, log=log)
    eventually(lambda: "generation 0" in log.read_text() or process.poll() is not None)
    assert process.poll() is None, log.read_text()
    return process, log


def test_an_experiment_is_managed_from_submission_to_deletion(toy_daemon, tmp_path):
    def output(*arguments):
        done = toy_daemon.command(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    task = toy_task(tmp_path / "managed", held=True)
    experiment_id = output("submit", task, "--set", "budget.evaluations=3").strip()
    assert output("pause", "managed") == f"{experiment_id} paused\n"
    assert toy_daemon.command("watch", experiment_id).returncode == 4
    (task / ".controls" / "hold").unlink()
    output("resume", experiment_id[:8], "--set", "budget.evaluations=6")
    assert json.loads(output("watch", experiment_id, "--json"))["evaluations"] == 6
    assert [experiment_id, "managed", "toy", "succeeded"] in [line.split()[:4] for line in output("ls").splitlines()]
    assert output("show", experiment_id).count(r"[red]x[/blue] \x1b[2J :smile:") == 2
    assert json.loads(output("export", experiment_id, tmp_path / "out", "--json")) == [str(tmp_path / "out" / "n.txt")]
    refused = toy_daemon.command("cancel", experiment_id)
    assert (refused.returncode, "succeeded" in refused.stderr) == (2, True)
    output("rm", experiment_id)
    assert experiment_id not in [each["id"] for each in json.loads(output("ls", "--json"))]


def test_once_run_has_ended_its_results_are_read_by_name_without_a_daemon(make_toy_daemon, tmp_path):
    daemon = make_toy_daemon()
    assert daemon.command("run", toy_task(tmp_path / "past")).returncode == 0
    done = daemon.command("genomes", "past", "--json")
    assert (json.loads(done.stdout)[0]["id"], "No daemon is running" in done.stderr) == (0, True)


def test_reading_makes_no_store(tmp_path):
    (config := tmp_path / "config.toml").touch()
    with pytest.raises(Unreachable, match="has nothing stored"):
        reading(config, tmp_path)
    assert list(tmp_path.iterdir()) == [config]


def test_serve_waits_for_a_command_that_has_the_folder(make_toy_daemon):
    daemon = make_toy_daemon()
    with guest_lock(daemon.data), (daemon.data.path / LOCK_NAME).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        serve = daemon.spawn("serve", "--port", 0, log=daemon.log)
        eventually(lambda: "Waiting for" in daemon.log.read_text() or serve.poll() is not None)
    eventually(lambda: daemon.data.address() or serve.poll() is not None)
    assert serve.poll() is None, daemon.log.read_text()


def test_of_namesakes_export_takes_the_newest_cancel_that_or_none_and_rm_none(toy_daemon, tmp_path):
    held = toy_daemon.submit(toy_task(tmp_path / "held-back", held=True), {"name": "twice-over"})
    toy_daemon.client.pause(held)
    (tmp_path / "held-back" / ".controls" / "hold").unlink()
    newer = toy_daemon.run(toy_task(tmp_path / "twice-over"))
    with pytest.raises(TaskError, match="give its id"):
        invoke(toy_daemon, "cancel", "twice-over")
    with chdir(tmp_path):
        assert invoke(toy_daemon, "export", "twice-over", "--json") == [f"{newer.id}/n.txt"]
    toy_daemon.client.cancel(held)
    newest = toy_daemon.submit(toy_task(tmp_path / "held-too", held=True), {"name": "twice-over"})
    with pytest.raises(TaskError, match="give its id"):
        invoke(toy_daemon, "rm", "twice-over")
    assert invoke(toy_daemon, "cancel", "twice-over") == f"{newest} cancelled\n"
    (tmp_path / "held-too" / ".controls" / "hold").unlink()


def test_without_a_daemon_a_command_says_how_to_start_one(make_toy_daemon):
    done = make_toy_daemon().command("ls")
    assert (done.returncode, "evolutiond serve" in done.stderr) == (3, True)


def test_a_client_waits_for_a_daemon_that_is_starting_but_not_for_one_that_failed_to(make_toy_daemon):
    daemon = make_toy_daemon()
    daemon.config.write_text("misspelt = 1")
    assert daemon.command("serve", "--port", "0").returncode == 2
    with pytest.raises(Unreachable, match="no daemon"):
        Client.connect(daemon.data.path)

    daemon.config.unlink()
    os.mkfifo(daemon.config)  # It holds the daemon in mid-start until it is written to.
    process = daemon.spawn("serve", "--port", "0")
    with ThreadPoolExecutor() as threads:
        with daemon.config.open("w"):
            connecting = threads.submit(Client.connect, daemon.data.path)
            examining = threads.submit(doctor._has_daemon, daemon.data.path)
        with connecting.result() as client:
            assert list(client.experiments()) == []
        assert examining.result()
    assert end_process(process, signal.SIGTERM) == 0


def test_the_local_token_goes_only_to_the_local_daemon(toy_daemon, monkeypatch):
    monkeypatch.delenv("EVOLUTIOND_TOKEN", raising=False)
    assert discover(toy_daemon.data, toy_daemon.url.replace("127.0.0.1", "localhost"))[1] == toy_daemon.token
    with pytest.raises(Unreachable, match="set EVOLUTIOND_TOKEN"):
        discover(toy_daemon.data, "http://elsewhere.invalid")
    monkeypatch.setenv("EVOLUTIOND_URL", toy_daemon.url)
    monkeypatch.setenv("EVOLUTIOND_TOKEN", toy_daemon.token)
    monkeypatch.setenv("EVOLUTIOND_DATA_DIR", str(toy_daemon.folder / "unused"))
    with Client.connect() as client:
        assert client.workers()


def test_run_overwrites_nothing_without_force_and_keeps_the_result_meanwhile(toy_daemon, tmp_path):
    task, out = toy_task(tmp_path / "task", evaluations=1), tmp_path / "out"
    out.mkdir()
    (out / "n.txt").write_text("mine")
    refused = toy_daemon.command("run", task, "--out", out, "--json")
    assert (refused.returncode, (out / "n.txt").read_text()) == (2, "mine")
    forced = toy_daemon.command("run", task, "--out", out, "--json", "--force")
    assert (forced.returncode, (out / "n.txt").read_bytes()) == (0, b"0\r\n")
    assert json.loads(forced.stdout)["id"] == json.loads(refused.stdout)["id"]
    again = toy_daemon.command("run", task, "--json")
    assert json.loads(again.stdout)["id"] != json.loads(forced.stdout)["id"]


@pytest.mark.parametrize(("fault", "code", "cause"), [("task", 1, "is broken"), ("outage", 4, "is away")])
def test_run_exits_with_the_cause(toy_daemon, tmp_path, fault, code, cause):
    task = toy_task(tmp_path / fault)
    (task / ".controls" / "fault-0").write_text(fault)
    done = toy_daemon.command("run", task, "--max-outage", 0)
    assert (done.returncode, cause in done.stdout) == (code, True), done.stdout + done.stderr
    toy_daemon.client.delete(list(toy_daemon.client.experiments())[-1].id)


def test_an_outage_that_ends_as_the_wait_does_is_followed_further(toy_daemon, monkeypatch):
    toy, client = Toy(toy_daemon, 1, faults={0: "outage"}), toy_daemon.client
    report = client.report

    def report_while_running(experiment_id):
        monkeypatch.undo()
        (toy.controls / "hold").touch()
        client.pause(toy.id)
        client.resume(toy.id)
        running = report(experiment_id)
        (toy.controls / "fault-0").unlink()
        toy.let_go()
        return running

    monkeypatch.setattr(client, "report", report_while_running)
    assert follow(client, toy.id, quiet=True, max_outage=0).state == "succeeded"


def test_run_resumes_after_ctrl_c_and_after_kill_9(make_toy_daemon, tmp_path):
    daemon, task = make_toy_daemon(), toy_task(tmp_path / "task", held=True)
    process, log = spawn_run(daemon, task)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(PATIENCE_SECONDS) == 130
    assert "is paused. Run the same command again" in log.read_text()
    process, log = spawn_run(daemon, task)
    end_process(process, signal.SIGKILL)
    (task / ".controls" / "hold").unlink()
    done = daemon.command("run", task, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["state"], report["total"]) == (0, "succeeded", 6)
    assert f"Resuming experiment {report['id']}" in log.read_text()
    assert daemon.command("export", report["id"]).returncode == 0
    assert (daemon.folder / report["id"] / "n.txt").exists()


def test_an_embedded_daemon_waits_for_its_guests_and_an_interrupted_one_tells_them(make_toy_daemon, tmp_path):
    daemon = make_toy_daemon("[workers]\ncpu = 12")
    tasks = [toy_task(tmp_path / name, held=True) for name in ("host", "guest")]
    host, host_log = spawn_run(daemon, tasks[0])
    guest, guest_log = spawn_run(daemon, tasks[1])
    (tasks[0] / ".controls" / "hold").unlink()
    eventually(lambda: "Waiting for the other commands" in host_log.read_text())
    assert host.poll() is guest.poll() is None
    end_process(host, signal.SIGINT)
    assert guest.wait(PATIENCE_SECONDS) == 3
    assert "The daemon stopped under experiment" in guest_log.read_text()
