import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest
import tenacity
from hypothesis import given, settings
from hypothesis import strategies as st

from evolutiond.core.errors import Cancelled, TaskError, Unavailable
from evolutiond.core.jobs import Reply
from evolutiond.core.settings import EndpointSettings
from evolutiond.workers import endpoint as endpoint_module
from evolutiond.workers.completions import Failure, read_reply, seconds_to_wait
from evolutiond.workers.endpoint import Endpoint
from evolutiond.workers.http import Http, Response
from tests.scripted_endpoint import DROP, HANG, Answer, ScriptedEndpoint, completion, error
from tests.support.daemon import eventually

MESSAGES = [{"role": "user", "content": "twelve chars"}]
KEY = "sk-test-0123456789"
FILTERED = Reply("", "content_filter", 0, 0, False, 0)


@pytest.fixture
def server():
    with ScriptedEndpoint() as scripted:
        yield scripted


@pytest.fixture
def counted():
    return []


@pytest.fixture
def connect(server, counted, monkeypatch):
    monkeypatch.setattr(endpoint_module, "_BACK_OFF", tenacity.wait_none())

    def make(count_call=counted.append, **values):
        endpoint = Endpoint("default", EndpointSettings(**{"base_url": server.base_url, **values}), http, count_call)
        return lambda cancelled=None, heat=1: endpoint.chat(MESSAGES, 5, cancelled or threading.Event(), heat)

    with closing(Http()) as http:
        yield make


def test_sends_the_minimum(server, connect):
    assert connect(model="m")() == Reply("ok", "stop", 10, 5, False, 0)
    [request] = server.requests
    assert (request.path, request.body) == ("/v1/chat/completions", {"model": "m", "messages": MESSAGES})
    assert not {"Authorization", "X-Species-Mask", "X-Expert-Percent"} & set(request.headers)


def test_sends_what_is_configured(server, connect, monkeypatch):
    monkeypatch.setenv("TEST_KEY", f"{KEY}\n")
    values = {"parameters": {"top_p": 0.5}, "send_seed": True, "species_mask": "vagrant", "api_key_env": "TEST_KEY"}
    assert connect(**values, prompt_price=2, completion_price=8)().cost == pytest.approx(60e-6)
    [request] = server.requests
    assert (request.body["top_p"], request.body["seed"]) == (0.5, 5)
    headers = [request.headers[name] for name in ("Authorization", "X-Species-Mask", "X-Expert-Percent")]
    assert headers == [f"Bearer {KEY}", "vagrant", "20"]


@pytest.mark.parametrize(("configured", "sent"), [(None, None), (0.4, 0.6), (0.8, 1), (1.3, 1.3)])
def test_heat_raises_only_a_configured_temperature(server, connect, configured, sent):
    connect(parameters={"temperature": configured} if configured else {})(heat=1.5)
    assert server.requests[0].body.get("temperature") == sent


@pytest.mark.parametrize(("end", "query"), [("/", ""), ("/chat/completions", ""), ("?version=1", "?version=1")])
def test_base_url_as_people_write_it(server, connect, end, query):
    connect(base_url=server.base_url + end)()
    assert server.requests[0].path == f"/v1/chat/completions{query}"


@pytest.mark.parametrize("url", ["localhost:8080", "http://", "http://127.0.0.1:x", "http://me:word@127.0.0.1"])
def test_a_wrong_base_url_is_named(connect, url):
    with pytest.raises(TaskError, match="base_url"):
        connect(base_url=url)()


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (completion(None, finish_reason="length", reasoning_content="code"), Reply("", "length", 10, 5, False, 0)),
        (completion("four", usage=None, reasoning="more"), Reply("four", "stop", 3, 2, True, 0)),
        (completion("four", usage=(0, 0), finish_reason=None), Reply("four", "stop", 3, 1, True, 0)),
        (completion(None, refusal="I cannot"), Reply("I cannot", "stop", 10, 5, False, 0)),
        (completion("half", finish_reason="model_length"), Reply("half", "length", 10, 5, False, 0)),
        (
            Answer(
                {**completion("hi").body, "usage": {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 99}}
            ),
            Reply("hi", "stop", 9, 90, False, 0),
        ),
        (error(400, "filtered", code="content_filter"), FILTERED),
        (error(400, "Your prompt was flagged", code="invalid_prompt"), FILTERED),
        (Answer({"error": {"code": 403, "metadata": {"flagged_input": "kill"}}}, 403), FILTERED),
        (
            completion([{"type": "thinking", "text": "no"}, {"type": "text", "text": "yes\ud800"}]),
            Reply("yes?", "stop", 10, 5, False, 0),
        ),
    ],
)
def test_reply_shapes(server, connect, answer, expected):
    server.script(answer)
    assert connect()() == expected


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "slow"),
        error(200, "overloaded"),
        Answer(b"<html>", 502),
        Answer(b"<html>"),
        Answer({"choices": []}),
        completion("half", finish_reason="error"),
        completion("half", finish_reason="abort"),
        completion("half", finish_reason="insufficient_system_resource"),
        DROP,
    ],
)
def test_a_passing_fault_is_retried_and_counted(server, connect, counted, fault):
    server.script(fault, fault, "fine")
    assert connect()().content == "fine"
    assert counted == ["default"] * 3


@pytest.mark.parametrize(
    ("answer", "kind", "words", "attempts", "retry_seconds"),
    [
        (error(400, "no \x1b[2J top_p"), TaskError, "HTTP 400: no [2J top_p", 1, None),
        (error(200, "too long", code=400), TaskError, "too long", 1, None),
        (Answer({"detail": "no such model"}, 404), TaskError, "no such model", 1, None),
        (Answer(b"", 307, {"Location": "/elsewhere"}), TaskError, "redirected to /elsewhere", 1, None),
        (error(400, "no messages", code="invalid_prompt"), TaskError, "no messages", 1, None),
        (Answer({"error": {"message": "Failed", "metadata": {"raw": "why"}}}, 400), TaskError, "Failed: why", 1, None),
        (error(429, "later", headers={"retry-after-ms": "64000"}), Unavailable, "later", 1, 64),
        (error(401, "bad key"), Unavailable, "bad key", 1, None),
        (error(429, "pay", code="insufficient_quota"), Unavailable, "insufficient_quota: pay", 1, 900),
        (error(429, "later", headers={"Retry-After": "3600"}), Unavailable, "later", 1, 3600),
        (error(503, "down"), Unavailable, "HTTP 503: down", 4, 2),
        (Answer(b" " * (17 << 20)), Unavailable, "larger than 16 MB", 4, 2),
    ],
)
def test_lasting_faults(server, connect, answer, kind, words, attempts, retry_seconds):
    server.script(answer)
    with pytest.raises(kind) as raised:
        connect()()
    assert words in str(raised.value)
    assert (len(server.requests), getattr(raised.value, "retry_seconds", None)) == (attempts, retry_seconds)


@pytest.mark.parametrize("overlong", [error(400, "The maximum context length is 8"), Answer(b"<html>", 413)])
def test_an_overlong_prompt_is_an_error_only_if_it_keeps_happening(server, connect, overlong):
    server.script(*[overlong] * 11, "ok", overlong)
    chat = connect(concurrency=1)
    assert [chat().finish_reason for _ in range(23)] == ["prompt_too_long"] * 11 + ["stop"] + ["prompt_too_long"] * 11
    with pytest.raises(TaskError, match="context_size is 32768: lower it"):
        chat()


def test_streaming_is_refused_before_it_is_paid_for(server, connect):
    with pytest.raises(TaskError, match="must not set stream"):
        connect(parameters={"stream": True})()
    assert not server.requests


def test_a_proxy_is_used_except_for_loopback(server, connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    with ScriptedEndpoint("by proxy") as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        assert connect()().content == "ok"
        assert connect(base_url="http://llm.invalid/v1")().content == "by proxy"


@pytest.mark.parametrize(("name", "value"), [("all_proxy", "socks://127.0.0.1:1"), ("SSL_CERT_FILE", "/missing.pem")])
def test_an_unusable_variable_is_named(connect, monkeypatch, name, value):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv(name, value)
    with pytest.raises(TaskError, match="proxy or SSL_CERT"):
        connect(base_url="http://llm.invalid/v1")()


def test_retry_after_is_waited_for(server, connect, monkeypatch):
    waits = []
    monkeypatch.setattr(endpoint_module, "_sleep", lambda seconds, _: waits.append(seconds))
    server.script(error(429, "slow", headers={"Retry-After": "25"}), "fine")
    assert connect()().content == "fine"
    assert 10 < max(waits) <= 25


def test_retry_after_forms():
    assert 3000 < seconds_to_wait(format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)) <= 3600
    values = ["1.5", "-1", "inf", "nan", "soon", "", "Sun Nov  6 08:49:37 1994"]
    assert [seconds_to_wait(value) for value in values] == [1.5, 0, 86_400, None, None, None, 0]


def test_an_outage_is_named_probed_sparingly_and_ends(server, connect, counted):
    chat = connect()
    server.stop()
    for attempts in (4, 5):
        with pytest.raises(Unavailable, match=rf"{server.port}.*Connection refused") as raised:
            chat()
        assert raised.value.retry_seconds
        assert len(counted) == attempts
    server.start()
    assert chat().content == "ok"


def test_a_silent_endpoint_times_out_or_is_abandoned(server, connect):
    server.script(HANG)
    cancelled = threading.Event()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(connect(), cancelled)
        eventually(lambda: server.requests)
        cancelled.set()
        assert type(call.exception()) is Cancelled
    with pytest.raises(Unavailable, match="timeout_seconds"):
        connect(timeout_seconds=0.1)()


def test_the_daily_cap_stops_the_call(server, connect):
    def spent(_):
        raise Unavailable("cap", 60)

    with pytest.raises(Unavailable, match="cap"):
        connect(spent)()
    assert not server.requests


def test_calls_at_once_reach_the_limit_and_no_further(server, connect):
    pair, inside, peaks = threading.Barrier(2), [], []

    def step(_):
        inside.append(1)
        pair.wait(30)
        peaks.append(len(inside))
        pair.wait(30)
        inside.pop()
        return "ok"

    server.script(step)
    chat = connect(concurrency=2)
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda _: chat(), range(8)))
    assert peaks == [2] * 8


def test_the_key_is_never_shown(server, connect, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("TEST_KEY", KEY)
    monkeypatch.setenv("BROKEN_KEY", f"{KEY}\nmore")
    server.script(f"you sent {KEY}", error(401, f"{KEY} is wrong"))
    shown = [connect(api_key_env="TEST_KEY")().content]
    for variable in ("TEST_KEY", "BROKEN_KEY", KEY, "UNSET_KEY"):
        with pytest.raises(Unavailable) as raised:
            connect(api_key_env=variable)()
        shown.append(str(raised.value))
    assert "UNSET_KEY" in shown[-1]
    assert KEY not in f"{shown}{caplog.text}"


FIELDS = "choices message content usage prompt_tokens total_tokens error code type text finish_reason metadata raw"
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=4),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES, VALUES, VALUES)
def test_any_body_gives_a_sound_reply_or_a_failure(document, content, tokens):
    shaped = {"choices": [{"message": {"content": content}}], "usage": {"prompt_tokens": tokens}}
    for body in (document, shaped):
        with suppress(Failure):
            reply = read_reply(Response(200, httpx.Headers(), json.dumps(body).encode()), MESSAGES, EndpointSettings())
            assert isinstance(reply.content, str)
            assert 0 < reply.prompt_tokens < 2**31
