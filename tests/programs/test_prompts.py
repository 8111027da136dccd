from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolutiond.core.jobs import Reply
from evolutiond.core.records import GenomeDetail
from evolutiond.programs import challenge_prompt
from evolutiond.programs.program import Program
from evolutiond.programs.prompts import Brief, estimate_tokens, form_for, write
from evolutiond.programs.source import Refusal
from evolutiond.programs.spec import CodeSpec
from tests.programs.tasks import PROGRAM

SPEC = CodeSpec(name="t", kind="code", goal="GOAL", evolve=["p.py"], direction="minimize")


def genome(word):
    record = GenomeDetail(id=1, generation=1, operator="llm", score=0.1 + 0.2, notes={"feedback": {"a": "FEEDBACK"}})
    return record, Program.from_files({"p.py": PROGRAM.replace("guess", word)})


RECORD, PARENT = genome("PARENT")
BRIEF = Brief("crossover", PARENT, "HINT", RECORD, genome("MATE"), [genome("RELATIVE")], "TELEMETRY " * 9)


def text_of(prompt):
    return "\n".join(message["content"] for message in prompt.messages)


def test_a_roomy_prompt_has_everything():
    text = text_of(write(SPEC, BRIEF, 32_768))
    for part in ("GOAL", "lower", "PARENT", "0.30000000000000004", "FEEDBACK", "MATE", "RELATIVE", "TELEMETRY", "HINT"):
        assert part in text


def test_edits_are_asked_for_only_where_they_are_shorter_than_the_code():
    long = Program.from_files(
        {"p.py": "import os\n" + PROGRAM.replace("    return", "    x += 1\n" * 60 + "    return")}
    )
    for_short, for_long = (
        text_of(write(SPEC, Brief(form_for(parent, False), parent), 32_768)) for parent in (PARENT, long)
    )
    for part in ("<<<<<<< SEARCH", "EVOLVE-BLOCK-START"):
        assert part in for_long
        assert part not in for_short


def test_the_least_useful_part_goes_first_and_the_parent_never():
    dropped = []

    def shrink():
        for size in range(600, 0, -1):
            text = text_of(write(SPEC, BRIEF, size))
            assert estimate_tokens(text) <= size
            assert "PARENT" in text
            dropped.extend(word for word in ("RELATIVE", "TELEMETRY", "MATE", "FEEDBACK") if word not in text)

    with pytest.raises(Refusal, match="does not fit the context_size"):
        shrink()
    assert list(dict.fromkeys(dropped)) == ["RELATIVE", "TELEMETRY", "MATE", "FEEDBACK"]


@pytest.mark.parametrize(("size", "roles"), [(32_768, "system user assistant user"), (400, "system user")])
def test_a_repair_keeps_the_end_of_the_error_however_small_the_context(size, roles):
    brief = replace(BRIEF, form="repair", failure="frame\n" * 600 + "ERROR", failed_reply="word " * 500)
    prompt = write(SPEC, brief, size)
    assert [message["role"] for message in prompt.messages] == roles.split()
    assert "ERROR" in prompt.messages[-1]["content"]
    assert prompt.tokens <= size


def test_a_challenge_outlasts_lessons_and_known_errors_in_a_small_context():
    brief = replace(BRIEF, challenge="CHALLENGE", lessons=["LESSON " * 5000, "SECOND"], known_errors=["SIGNATURE " * 9])
    roomy, tight = write(SPEC, brief, 32_768), write(SPEC, brief, 190)
    assert all(word in text_of(roomy) for word in ("CHALLENGE", "LESSON", "SECOND", "SIGNATURE"))
    assert roomy.tokens < 1000
    assert [word in text_of(tight) for word in ("CHALLENGE", "LESSON", "SIGNATURE")] == [True, False, False]


@settings(derandomize=True, deadline=None)
@given(st.integers(200, 900), st.lists(st.text(max_size=400), min_size=4, max_size=4), st.booleans())
def test_no_prompt_passes_its_context(size, texts, plain):
    challenge, lesson, failure, reply = (text * 9 for text in texts)
    brief = replace(BRIEF, challenge=challenge, lessons=[lesson], failure=failure, failed_reply=reply, plain=plain)
    assert write(SPEC, brief, size).tokens <= size


def test_the_call_for_a_challenge_shows_the_history_that_fits():
    def text_within(size):
        prompt = challenge_prompt.write(SPEC, [genome("BEST"), genome("NEXT")], "TELEMETRY", ["LESSON"], size)
        return prompt and text_of(prompt)

    assert all(word in text_within(1000) for word in ("GOAL", "BEST", "NEXT", "TELEMETRY", "LESSON"))
    assert "BEST" in text_within(150)
    assert "NEXT" not in text_within(150)
    assert text_within(50) is None


@pytest.mark.parametrize(
    ("content", "challenge"),
    [
        ("<think>Hm.</think>Use no\nloops.\n```python\nx = 1\n```\nAt all.", "Use no loops. At all."),
        ("```python\nx = 1\n```", None),
        ("<think>Use no", None),
        ("a" * 5000, "a" * challenge_prompt.MAX_CHALLENGE_CHARACTERS),
    ],
)
def test_a_challenge_is_the_prose_of_the_reply(content, challenge):
    assert challenge_prompt.read(Reply(content, "stop", 1, 1, False, 0)) == challenge


@pytest.mark.parametrize("size", [1500, 200_000])
def test_of_a_long_module_only_what_bears_on_the_block_is_shown(size):
    padding = "".join(f"def other_{number}():\n    return {number}\n" for number in range(400))
    block = "class Holder:\n    # EVOLVE-BLOCK-START\n    value = helper()\n    # EVOLVE-BLOCK-END\n"
    parts = ["import os\n", "def helper():\n    return 1\n", block, "def caller():\n    return Holder.value\n"]

    def shown(path):
        return text_of(write(SPEC, Brief("edit", Program.from_files({path: padding.join(parts)})), size))

    assert "... (800 lines not shown)\n".join(parts) in shown("p.py")
    assert f"return 399\n{block}def other_0" in shown("p.txt")
    assert "other_200" not in shown("p.txt")
