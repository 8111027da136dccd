"""The live handle, against a real daemon."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import evolutiond
from evolutiond.client import ApiError, Unreachable
from evolutiond.client.modules import Modules
from evolutiond.core.errors import TaskError
from tests.support.daemon import PATIENCE_SECONDS, eventually
from tests.support.lab import open_lab

EVALUATOR = {"evaluator.py": "def evaluate(path):\n    return 0\n"}


def program(answer):
    return {"program.py": f"LIMIT = 7\n\ndef guess(x=1, during=int):\n    during()\n    return {answer}\n"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with open_lab(tmp_path_factory.mktemp("lab")) as opened:
        yield opened


@pytest.fixture
def name(lab):
    return lab.add(EVALUATOR | program(1))


def test_importing_the_package_imports_nothing_else():
    code = "import sys; known = set(sys.modules); import evolutiond; print(set(sys.modules) - known)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'evolutiond'}\n"


def test_a_kept_function_follows_the_champion_and_a_call_in_flight_ends_on_its_own(lab, name):
    begun, swapped = threading.Event(), threading.Event()
    with lab.live(name) as handle, ThreadPoolExecutor() as threads:
        guess = handle.guess
        in_flight = threads.submit(guess, during=lambda: (begun.set(), swapped.wait(PATIENCE_SECONDS)))
        begun.wait(PATIENCE_SECONDS)
        lab.crown(name, program(2))
        handle.live.refresh()
        assert (guess(), handle.LIMIT, handle.live.version) == (2, 7, 2)
        swapped.set()
        assert in_flight.result() == 1


def test_the_files_of_a_version_import_only_each_other(lab):
    def files(number):
        main = "import helpers, shop.tax\nfrom . import tax\nfrom dataclasses import dataclass\n"
        main += "@dataclass\nclass Bill:\n    total: 'int'\n"
        main += "async def total():\n    from shop.late import RATE\n"
        main += "    return helpers.BASE + shop.tax.RATE + RATE, tax is shop.tax\n"
        return {"shop/main.py": main, "shop/tax.py": f"RATE = {number}\n"}

    fixed = {"helpers.py": "BASE = 100\n", "shop/__init__.py": "", "shop/late.py": "from .tax import RATE\n"}
    name = lab.add(EVALUATOR | fixed | files(1) | {"unused.py": ""}, evolve=list(files(1)))
    assert set(lab.modules.release(name).files) == {*fixed, *files(1)}
    with lab.live(name) as handle:
        first = handle.live.serving.target
        for number in (2, 3, 4):
            lab.crown(name, files(number))
            handle.live.refresh()
        assert [asyncio.run(each.total()) for each in (handle, first)] == [(108, True), (102, True)]
        assert isinstance(handle.Bill(1), handle.Bill)
    assert first.__name__ not in sys.modules
    assert not {"shop", "helpers"} & set(sys.modules)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def guess(:", "SyntaxError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("LIMIT = 0\nguess = int", "AssertionError in smoke.py"),
        ("LIMIT = 9\nguess = int", "application's check"),
        ("LIMIT = 7", "lacks guess()"),
    ],
)
def test_a_version_that_does_not_load_is_never_swapped_in_and_is_quarantined(lab, text, cause):
    smoke = {"smoke.py": "def check(module):\n    assert module.LIMIT\n"}
    name = lab.add(EVALUATOR | program(1) | smoke, live={"smoke": "smoke.py"})
    with lab.live(name, check=lambda module: module.LIMIT < 8) as handle:
        assert handle.guess() == 1
        lab.crown(name, {"program.py": text})
        handle.live.refresh()
        assert (handle.guess(), lab.states(name)) == (1, ["champion", "quarantined"])
    assert cause in lab.modules.version(name, 2).reason


def test_a_version_whose_import_hangs_is_left_behind_and_quarantined_each_time(lab, name, monkeypatch):
    monkeypatch.setitem(sys.modules, "test_release", release := threading.Event())
    with lab.live(name, load_seconds=0.05) as handle:
        hanging = lab.crown(name, {"program.py": "import sys\nsys.modules['test_release'].wait()"})
        for _ in range(2):
            lab.modules.promote(name, hanging, force=True)
            handle.live.refresh()
            assert (handle.guess(), lab.states(name)) == (1, ["champion", "quarantined"])
    assert "took more than 0.05 s" in lab.modules.version(name, 2).reason
    release.set()


def test_an_application_that_can_load_nothing_rolls_nothing_back(lab, name):
    lab.crown(name, program(2))
    with pytest.raises(TaskError, match="does not load"):
        lab.live(name, check=lambda module: False)
    assert lab.states(name) == ["retired", "champion"]
    with pytest.raises(ApiError, match="there is no module"):
        lab.live("nobody")


def test_files_that_do_not_match_their_hash_are_not_run(lab, name, monkeypatch, caplog):
    with lab.live(name) as handle:
        other = lab.modules.release_archive(name, 1)
        lab.crown(name, program(2))
        with monkeypatch.context() as patched:
            patched.setattr(Modules, "release_archive", lambda *_: other)
            handle.live.refresh()
        assert (handle.live.version, "do not match their hashes" in caplog.text) == (1, True)
        handle.live.refresh()
        assert handle.guess() == 2


def test_the_eleventh_error_of_all_handles_rolls_back_and_no_argument_is_sent(lab, name):
    lab.crown(name, program("{}[x]"))
    with lab.live(name) as first, lab.live(name) as second:
        for handle, errors, version in ((first, 10, 2), (second, 1, 1)):
            for _ in range(errors):
                with pytest.raises(KeyError):
                    handle.guess("a secret")
            handle.live.refresh()
            assert handle.live.version == version
    bad = lab.modules.version(name, 2)
    assert (bad.state, bad.health.errors, "secret" in bad.model_dump_json()) == ("quarantined", 11, False)
    assert bad.reason.endswith("KeyError in program.py, line 5")


def test_a_caller_that_keeps_sending_bad_arguments_costs_one_version(lab, name):
    for number in (2, 3):
        lab.crown(name, program(number))
    with lab.live(name) as handle:
        for _ in range(3):
            for _ in range(11):
                with pytest.raises(TypeError):
                    handle.guess(no_such_argument=1)
            handle.live.refresh()
    assert lab.states(name) == ["retired", "champion", "quarantined"]
    assert lab.modules.version(name, 2).health.errors == 22


def test_quarantined_files_do_not_come_back_under_another_number(lab, name):
    for answer in (2, 3, 2, 2):
        lab.crown(name, program(answer))
    untried = lab.enter(name, program(2), state="untried")
    assert [lab.modules.rollback(name).number for _ in range(2)] == [3, 1]
    with pytest.raises(ApiError, match="is quarantined"):
        lab.modules.retry(name, untried)


def test_with_fallback_no_call_fails_and_the_callers_own_faults_do_not_count(lab, name):
    with lab.live(name, fallback=True) as handle:
        lab.crown(name, program("1 / 0"))
        handle.live.refresh()
        for _ in range(20):
            with pytest.raises(TypeError):
                handle.guess(no_such_argument=1)
        handle.live.refresh()
        assert handle.live.version == 2
        assert [handle.guess() for _ in range(11)] == [1] * 11
        handle.live.refresh()
        assert (handle.live.version, handle.live.serving.earlier) == (1, None)


def test_a_drop_in_quality_rolls_back_once(lab, name):
    def report(value):
        for _ in range(30):
            handle.live.report_quality(value)
        handle.live.refresh()
        return handle.live.version

    with lab.live(name) as handle:
        assert report(0.8) == 1
        for number in (2, 3):
            lab.crown(name, program(number))
            handle.live.refresh()
            assert report(0.78) == number
        assert [report(0.5), report(0.5)] == [2, 2]
    assert "quality fell from 0.7" in lab.modules.version(name, 3).reason


def test_an_application_token_follows_and_reports_but_sees_no_challenger(lab, name):
    token = lab.client.tokens.create(name, "application").token
    lab.enter(name, program(2), state="untried")
    with lab.live(name, url=lab.client.url, token=token) as handle:
        handle.live.report_quality(1)
    assert lab.modules.version(name, 1).health.quality == 1
    with closing(type(lab.client)(lab.client.url, token)) as client:
        for call in (lambda: client.modules.release_archive(name, 2), lambda: client.modules.promote(name, 2)):
            with pytest.raises(ApiError) as refusal:
                call()
            assert refusal.value.problem.status in (403, 409)


def test_a_forked_worker_goes_on_following(lab, name, tmp_path):
    code = f"""if True:
        import evolutiond, os, time
        place = dict(data_dir={str(lab.data.path)!r}, cache_dir={str(tmp_path)!r})
        handle = evolutiond.live({name!r}, poll_seconds=0.02, **place)
        if os.fork() == 0:
            first, deadline = handle.guess(), time.time() + {PATIENCE_SECONDS}
            print(first, flush=True)
            while handle.guess() == first and time.time() < deadline:
                time.sleep(0.01)
            print(handle.guess(), flush=True)
            os._exit(0)
        os.wait()"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "1\n"
        lab.crown(name, program(2))
        assert process.stdout.read() == "2\n"


def test_with_the_daemon_away_the_cache_serves_and_the_handle_finds_it_again(tmp_path, caplog):
    caplog.set_level("INFO", "evolutiond.live")
    place = {"data_dir": tmp_path / "data", "cache_dir": tmp_path / "cache"}
    with open_lab(tmp_path) as lab:
        name = lab.add(EVALUATOR | program(1))
        lab.crown(name, program(2))
        lab.live(name).live.close()
    with pytest.raises(Unreachable):
        evolutiond.live(name, **place | {"cache_dir": tmp_path / "empty"})
    with evolutiond.live(name, poll_seconds=0.02, **place) as handle:
        assert handle.guess() == 2
        [cached] = tmp_path.glob("cache/*/*/program.py")
        cached.write_text("guess = 'changed'")
        with pytest.raises(TaskError, match="do not match"):
            evolutiond.live(name, **place)
        with open_lab(tmp_path) as lab:
            with lab.live(name) as mended:
                assert mended.guess() == 2
            lab.modules.rollback(name)
            eventually(lambda: handle.guess() == 1, "the rollback")
            eventually(lambda: "answers again" in caplog.text, "the end of the outage to be logged")
