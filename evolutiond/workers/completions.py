"""Reads what a chat-completions endpoint answered. Servers differ, so nothing in the body is taken for granted."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from evolutiond.core.jobs import Reply
from evolutiond.core.records import Json
from evolutiond.core.settings import EndpointSettings
from evolutiond.workers.http import Response

_CHARACTERS_PER_TOKEN = 4
_DAY_SECONDS = 86_400
_STATUS_OF_ERROR = {
    "insufficient_quota": 402,
    "invalid_api_key": 401,
    "authentication_error": 401,
    "rate_limit_exceeded": 429,
    "invalid_request_error": 400,
}
_BROKEN_OFF = ("error", "abort", "aborted", "insufficient_system_resource")
"""Finish reasons with which OpenRouter, vLLM and DeepSeek hand over half a reply."""
_FINISH_REASONS = {"model_length": "length", "model_context_window_exceeded": "length"}
FILTERED = Reply("", "content_filter", 0, 0, tokens_estimated=False, cost=0)
OVERLONG = Reply("", "prompt_too_long", 0, 0, tokens_estimated=False, cost=0)


class Failure(Exception):
    """`status` is what the failure amounts to, which is not always the response's own."""

    def __init__(self, message: str, status: int, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


def read_reply(response: Response, messages: Sequence[Json], endpoint: EndpointSettings) -> Reply:
    try:
        document = _first(json.loads(response.body))
    except (ValueError, RecursionError):
        document = {}
    choice = _first(document.get("choices"))
    error = document.get("error") or choice.get("error")
    finish_reason = _text(choice.get("finish_reason")) or "stop"
    if _is_filtered(_first(error)):
        return FILTERED
    failed = error or finish_reason in _BROKEN_OFF
    if failed or response.status != 200 or not {"message", "finish_reason"} & choice.keys():
        raise _failure(response, error or document)

    message, usage = _first(choice.get("message")), _first(document.get("usage"))
    content = _text(message.get("content")) or _text(message.get("refusal"))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    prompt, completion = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    if prompt and (total := _count(usage.get("total_tokens"))):
        completion = max(completion or 0, total - prompt)  # Gemini bills reasoning, but counts it only in the total.
    # Some servers fill `usage` with zeros.
    prompt_tokens = prompt or _estimate("".join(_text(sent.get("content")) for sent in messages))
    completion_tokens = completion or _estimate(reasoning + content)
    return Reply(
        content=content,
        finish_reason=_FINISH_REASONS.get(finish_reason, finish_reason),
        prompt_tokens=prompt_tokens,
        completion_tokens=completion_tokens,
        tokens_estimated=(prompt_tokens, completion_tokens) != (prompt, completion),
        cost=endpoint.price(prompt_tokens, completion_tokens),
    )


def seconds_to_wait(retry_after: str, unit: float = 1) -> float | None:
    """The value of a Retry-After header, which is a number or a date."""
    seconds = math.nan
    try:
        seconds = float(retry_after) * unit
    except ValueError:
        with suppress(ValueError, OverflowError):
            date = parsedate_to_datetime(retry_after)
            seconds = (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return None if math.isnan(seconds) else min(max(seconds, 0), _DAY_SECONDS)


def _is_filtered(error: Json) -> bool:
    """Azure's, OpenAI's or OpenRouter's moderation has refused this one prompt, which says nothing about the next."""
    return (
        error.get("code") in ("content_filter", "content_policy_violation")
        or (error.get("code") == "invalid_prompt" and "flagged" in _text(error.get("message")))
        or "flagged_input" in _first(error.get("metadata"))
    )


def _failure(response: Response, error: Any) -> Failure:
    details = _first(error)
    labels = [str(details.get(key)) for key in ("code", "type")]
    said = _text(details.get("message") or details.get("detail") or error) or response.body.decode(errors="replace")
    if cause := _text(_first(details.get("metadata")).get("raw")):  # OpenRouter's own message names none.
        said += f": {cause}"
    status, prefix = response.status, f"HTTP {response.status}"
    if "insufficient_quota" in labels:
        status, prefix = 402, f"{prefix}, insufficient_quota"
    elif 200 <= status < 300:
        named = [_STATUS_OF_ERROR[label] for label in labels if label in _STATUS_OF_ERROR]
        code = _count(details.get("code")) or 0
        status = code if 400 <= code < 600 else next(iter(named), 502)
        prefix += " without a completion"
    elif 300 <= status < 400:
        said = f"redirected to {response.headers.get('location')}; correct base_url"
    wait = seconds_to_wait(response.headers.get("retry-after-ms", ""), unit=0.001)
    return Failure(f"{prefix}: {said}", status, wait or seconds_to_wait(response.headers.get("retry-after", "")))


def _first(value: Any) -> Json:
    """An object, or the first in a list of them."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}


def _text(content: Any) -> str:
    if isinstance(content, list):
        parts = (part for part in content if isinstance(part, dict) and part.get("type") == "text")
        return "".join(_text(part.get("text")) for part in parts)
    # JSON can carry half of a surrogate pair, which no file or database accepts.
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""


def _count(value: Any) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**31 else None


def _estimate(text: str) -> int:
    return math.ceil(len(text) / _CHARACTERS_PER_TOKEN)
