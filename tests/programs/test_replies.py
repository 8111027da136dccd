"""From a model's reply to a child, or to a refusal that names its cause."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evolutiond.programs.llm_mutator import read_reply
from evolutiond.programs.program import Program
from evolutiond.programs.prompts import PLACEHOLDER
from evolutiond.programs.source import Refusal

HEAD = "import os\n\nLIMIT = 9\n\n# EVOLVE-BLOCK-START\n"
BLOCK = "def toll(km):\n    rate = 4\n    if km < 1:\n        return 1\n    if km > 50:\n        return 1\n    return rate * km\n"  # noqa: E501
TAIL = "# EVOLVE-BLOCK-END\n\ndef bill(km):\n    return min(toll(km), LIMIT)\n"
PARENT = HEAD + BLOCK + TAIL
NEW_BLOCK = BLOCK.replace("rate = 4", "rate = 7")
CHILD = HEAD + NEW_BLOCK + TAIL
UNMARKED_CHILD = "".join(line for line in CHILD.splitlines(keepends=True) if "EVOLVE" not in line)


def edit(search, replace):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replace}\n>>>>>>> REPLACE\n"


def fence(code, language="python"):
    return f"```{language}\n{code}```\n"


def child_of(reply, parent=PARENT, path="toll.py", finish_reason="stop"):
    return read_reply(Program.from_files({path: parent}), reply, finish_reason).files[path]


def cause_of(*arguments, **options):
    with pytest.raises(Refusal) as refusal:
        child_of(*arguments, **options)
    return refusal.value.cause


EDIT = edit("    rate = 4", "    rate = 7")
DRAFT = edit("    rate = 4", "    rate = 0")
DIFF = (
    "--- a/toll.py\n+++ b/toll.py\n@@ -60,2 +60,9 @@\n def toll(km):\n-    rate = 4\n+    rate = 7\n     if km < 1:\n"
)
GOOD = {
    "unified diff": fence(f"diff --git a/toll.py b/toll.py\n{DIFF}", "diff"),
    "diff without headers": fence(" def toll(km):\n-    rate = 4\n+    rate = 7\n", "diff"),
    "diff called Python": fence(DIFF),
    "diff amid prose": f"Raise it.\n\n{DIFF}\nThat is all.",
    "diff after bullets": f"Changes:\n- a higher rate\n\n{DIFF}",
    "old code, then a diff": fence(BLOCK) + fence(DIFF, "diff"),
    "draft as a diff, then the code": fence(DIFF.replace("7", "0"), "diff") + fence(NEW_BLOCK),
    "file with fixed code left out": fence(HEAD + NEW_BLOCK + "# EVOLVE-BLOCK-END\n"),
    "excerpt": fence(CHILD.replace("LIMIT = 9", "# ... (3 lines not shown)")),
    "edit": EDIT,
    "edit amid prose": f"Raise it.\n{fence(EDIT, 'diff')}Done.",
    "CRLF and BOM": "\ufeff" + EDIT.replace("\n", "\r\n"),
    "short markers in lower case": "<<<<< search\n    rate = 4\n=====\n    rate = 7\n>>>>> replace",
    "trailing space": edit("    rate = 4 \t", "    rate = 7"),
    "too little indent": edit("rate = 4\nif km < 1:", "rate = 7\nif km < 1:"),
    "too much indent": edit("      rate = 4\n      if km < 1:", "      rate = 7\n      if km < 1:"),
    "edit inside a list item": "".join(f"   {line}\n" for line in EDIT.splitlines()),
    "blank lines around both halves": edit("\n    rate = 4\n", "\n    rate = 7\n"),
    "part of a line": edit("= 4", "= 7"),
    "an edit of an edit": DRAFT + edit("    rate = 0", "    rate = 7"),
    "marker as context": edit(
        "# EVOLVE-BLOCK-START\ndef toll(km):\n    rate = 4", "# EVOLVE-BLOCK-START\ndef toll(km):\n    rate = 7"
    ),
    "whole file": fence(CHILD),
    "whole file with other blank lines": fence(CHILD.replace("\n\n", "\n\n\n")),
    "whole file without markers": fence(UNMARKED_CHILD),
    "whole file without markers or imports": fence(UNMARKED_CHILD.replace("import os\n", "")),
    "block": fence(NEW_BLOCK),
    "block with markers": fence(f"# EVOLVE-BLOCK-START\n{NEW_BLOCK}# EVOLVE-BLOCK-END\n"),
    "block after a repeated import": fence(f"import os\n\n{NEW_BLOCK}"),
    "no language": fence(NEW_BLOCK, ""),
    "other name of the language": fence(NEW_BLOCK, "Py"),
    "wrong language": fence(NEW_BLOCK, "text"),
    "tildes": f"~~~python\n{NEW_BLOCK}~~~",
    "no fence": NEW_BLOCK,
    "no fence, amid prose": f"It was:\n\n{BLOCK}\nThis is better:\n\n{NEW_BLOCK}\nIt charges more.",
    "only the closing fence": f"{NEW_BLOCK}```",
    "shell before and after": fence("pip install x\n", "sh") + fence(CHILD) + fence("python toll.py\n", ""),
    "usage and tests after": fence(NEW_BLOCK)
    + fence("assert toll(3) == 21\n")
    + fence("def test_it():\n    toll(1)\n"),
    "old code quoted after": fence(NEW_BLOCK) + "It was:\n" + fence(BLOCK),
    "draft before": fence(BLOCK.replace("4", "0")) + "Better:\n" + fence(NEW_BLOCK),
    "sample edit repeated from the prompt": fence(NEW_BLOCK) + edit(PLACEHOLDER, "other lines"),
    "reasoning": f"<think>\n{DRAFT}</think>\n{EDIT}",
    "reasoning twice, other spelling": f"<THINKING>{DRAFT}</THINKING>\n{EDIT}<think>\n{DRAFT}</think>",
    "closing tag only": f"{fence(BLOCK.replace('4', '0'))}Hm.</think>{EDIT}",
}
BAD = {
    "one of two edits misses": (EDIT + edit("    tax = 1", "    tax = 2"), "no match"),
    "empty search": (edit("", "x = 1"), "no match"),
    "part of a number": (edit("km > 5", "km > 6"), "no match"),
    "uneven indent": (edit("rate = 4\n  if km < 1:", "rate = 7\n  if km < 1:"), "no match"),
    "two places": (edit("        return 1", "        return 2"), "ambiguous"),
    "two places, loosely": (edit("return 1", "return 2"), "ambiguous"),
    "fixed line": (edit("LIMIT = 9", "LIMIT = 99"), "outside the block"),
    "marker removed": (edit("    return rate * km\n# EVOLVE-BLOCK-END", "    return km"), "outside the block"),
    "markers added": (edit("    rate = 4", "# EVOLVE-BLOCK-END\n# EVOLVE-BLOCK-START"), "outside the block"),
    "file with fixed code changed": (fence(CHILD.replace("min(", "max(")), "outside the block"),
    "diff of fixed code": (fence("@@ -3 +3 @@\n-LIMIT = 9\n+LIMIT = 99\n", "diff"), "outside the block"),
    "diff of other code": (fence(DIFF.replace("-    rate = 4", "-    rate = 5"), "diff"), "no match"),
    "unmarked file with a function changed": (fence(UNMARKED_CHILD.replace("min(", "max(")), "outside the block"),
    "unmarked file with a constant changed": (fence(UNMARKED_CHILD.replace("= 9", "= 99")), "outside the block"),
    "open fence": (f"```python\n{NEW_BLOCK}", "truncated"),
    "open edit": (EDIT + DRAFT.removesuffix(">>>>>>> REPLACE\n"), "malformed edit"),
    "no divider": (EDIT.replace("=======\n", ""), "malformed edit"),
    "null": (None, "empty"),
    "spaces": (" \n", "empty"),
    "reasoning that never ends": (f"<think>{EDIT}", "empty"),
    "prose": ("I would leave toll alone.", "no edit"),
    "prose with a line of code": ("You could try\nrate = 7\nin toll.", "no edit"),
    "half a function amid prose": ("Change\ndef toll(km):\nas you like.", "no edit"),
    "a second fence left open": (fence(BLOCK) + "Better:\n```\n", "truncated"),
    "one word": ("Done", "no edit"),
    "only a command": (fence("python toll.py\n", "bash"), "no edit"),
    "only a usage example": (fence("print(toll(2))\n"), "no edit"),
    "unbalanced": (edit("    rate = 4", "    rate = [7"), "syntax"),
    "NUL": (edit("    rate = 4", "    rate = '\0'"), "syntax"),
    "lone surrogate": (edit("    rate = 4", "    rate = '\ud800'"), "syntax"),
    "deep brackets": (edit("    rate = 4", "    rate = " + "(" * 50_000 + "1" + ")" * 50_000), "syntax"),
    "deep signs": (edit("    rate = 4", "    rate = " + "-" * 100_000 + "1"), "syntax"),
    "long chain": (edit("    rate = 4", "    rate = " + "1+" * 100_000 + "1"), "syntax"),
    "huge reply": ("x" * 1_000_001, "too large"),
    "huge child": (edit("    rate = 4", "    rate = 7\n" * 50_000), "too large"),
    "child of few characters and many bytes": (edit("    rate = 4", f"    rate = '{'語' * 170_000}'"), "too large"),
    "flood of edits": (EDIT * 5000, "too large"),
    "flood of tags": ("<think>" * 100_000, "empty"),
    "flood of tildes": ("~" * 500_000 + "`", "no edit"),
    "flood of hunks": (DIFF * 5000, "too large"),
    "flood of backticks": ("`" * 500_000 + " a`", "no edit"),
}


@pytest.mark.parametrize("name", GOOD)
def test_a_usable_reply_gives_exactly_the_child(name):
    assert child_of(GOOD[name]) == CHILD


@pytest.mark.parametrize("name", BAD)
def test_an_unusable_reply_is_refused_by_name(name):
    reply, cause = BAD[name]
    assert cause_of(reply) == cause


def test_a_cut_off_reply_is_refused_even_if_it_looks_whole():
    assert cause_of(EDIT, finish_reason="length") == "truncated"


@pytest.mark.parametrize("change", ["    rate = 4  # per km", "    rate = (4)", "\n    rate = 0x4"])
def test_the_same_syntax_tree_is_the_same_program(change):
    parent = Program.from_files({"toll.py": PARENT})
    assert read_reply(parent, edit("    rate = 4", change), "stop").fingerprint == parent.fingerprint
    assert read_reply(parent, edit("    rate = 4", "    rate = 4.0"), "stop").fingerprint != parent.fingerprint


@pytest.mark.parametrize("value", ["1+" * 900 + "1", "0x" + "f" * 20_000, "1e999"], ids=["deep", "long", "infinite"])
def test_an_extreme_child_can_be_worked_on(value):
    child = read_reply(Program.from_files({"toll.py": PARENT}), edit("    rate = 4", f"    rate = {value}"), "stop")
    assert child.fingerprint
    assert child.sites
    assert child.vector @ child.vector == pytest.approx(1)


@pytest.mark.parametrize("reply", [EDIT, fence(NEW_BLOCK), fence(CHILD)])
@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n", "\r\n", 1),
    ],
)
def test_a_file_stays_as_it_was_saved(save, marked, reply):
    if marked:
        assert child_of(reply, save(PARENT)) == save(CHILD)
    elif reply != fence(CHILD):
        assert child_of(reply, save(BLOCK)) == save(NEW_BLOCK)


def test_text_that_is_also_in_fixed_code_changes_in_the_block():
    parent = "n = 1\n# EVOLVE-BLOCK-START\nn = 1\n# EVOLVE-BLOCK-END\n"
    assert child_of(edit("n = 1", "n = 2"), parent) == "n = 1\n# EVOLVE-BLOCK-START\nn = 2\n# EVOLVE-BLOCK-END\n"


def test_code_may_hold_what_looks_like_a_tag_a_fence_or_a_divider():
    body = '    """Notes\n    =====\n    ```\n    x\n    ```\n    """\n    rate = len("</think>")'
    expected = PARENT.replace("    rate = 4", body)
    assert child_of(edit("    rate = 4", body)) == child_of(fence(expected)) == expected


def test_a_block_within_a_function_gets_its_indent():
    parent = "def f(x):\n    # EVOLVE-BLOCK-START\n    y = x\n    # EVOLVE-BLOCK-END\n    return y\n"
    for module in (parent, f"import os\n\n{parent}\ndef g():\n    pass\n"):
        for code in ("y = 2 * x\n", "def f(x):\n    y = 2 * x\n    return y\n"):
            assert child_of(fence(code), module) == module.replace("y = x", "y = 2 * x")


def test_several_blocks_need_their_markers():
    parent = "# EVOLVE-BLOCK-START\na = 1\n# EVOLVE-BLOCK-END\nb = 2\n# evolve-block-start\nc = 3\n# evolve-block-end\n"
    assert cause_of(fence("a = 5\n"), parent) == "ambiguous"
    assert child_of(fence(parent.replace("b = 2\n", "").replace("3", "6")), parent) == parent.replace("3", "6")


def test_another_language():
    block = "int f(int x) {\n  return x;\n}\n"
    parent = (
        f"#include <stdio.h>\n/* EVOLVE-BLOCK-START */\n{block}/* EVOLVE-BLOCK-END */\nint main() {{\n  f(1);\n}}\n"
    )
    new = block.replace("return x", "return -x")
    for reply in (fence(new, "c++") + fence("g++ a.cpp\n", "console"), edit("return x;", "return -x;")):
        assert child_of(reply, parent, "a.cpp") == parent.replace(block, new)
    assert cause_of(fence(new + "int main() {\n  f(2);\n}\n", "cpp"), parent, "a.cpp") == "outside the block"


def test_several_files():
    parent = Program.from_files({"a.py": "def a():\n    return 1\n", "lib/b.py": "def b():\n    return 1\n"})
    changed_b = {**parent.files, "lib/b.py": "def b():\n    return 2\n"}
    change = edit("    return 1", "    return 2")
    diff = "--- a/lib/b.py\n+++ b/lib/b.py\n@@ -2 +2 @@\n-    return 1\n+    return 2\n"
    for reply in (f"**lib/b.py**\n{change}", f"In `b.py`:\n\n{fence(change)}", fence(changed_b["lib/b.py"]), diff):
        assert read_reply(parent, reply, "stop").files == changed_b
    both = read_reply(parent, f"a.py\n{change}lib/b.py\n{change}", "stop")
    assert all("return 2" in text for text in both.files.values())
    with pytest.raises(Refusal, match="ambiguous"):
        read_reply(parent, change, "stop")


def test_a_diff_is_not_lost_beside_another_fence():
    parent = Program.from_files({"a.py": "def a():\n    return 1\n", "b.py": "def b():\n    return 4\n"})
    changed = {"a.py": "def a():\n    return 2\n", "b.py": "def b():\n    return 5\n"}
    reply = fence("--- a/a.py\n+++ b/a.py\n@@ -2 +2 @@\n-    return 1\n+    return 2\n", "diff") + fence(
        changed["b.py"]
    )
    assert read_reply(parent, reply, "stop").files == changed
    reply = fence("@@ -1 +1 @@\n-N=1\n+N=2\n", "diff") + "It prints\n" + fence("2\n", "")
    assert child_of(reply, "N=1\necho $N\n", "main.sh") == "N=2\necho $N\n"


def test_a_method_without_its_class_is_refused_unless_it_is_the_block():
    reply = fence("def size(self):\n    return 2\n")
    method = "    def size(self):\n        return 1\n"
    assert cause_of(reply, f"class Box:\n{method}") == "ambiguous"
    marked = f"class Box:\n    # EVOLVE-BLOCK-START\n{method}    # EVOLVE-BLOCK-END\n"
    marked += "def size(box):\n    return box.size()\n"
    assert child_of(reply, marked) == marked.replace("1", "2")


def test_an_inner_function_may_be_moved_out_but_not_given_alone():
    inner, outer = "def key(x):\n    return -x\n", "def best(xs):\n    return max(xs, key=key)\n"
    parent = outer.replace(":\n", ":\n    def key(x):\n        return x\n")
    assert (cause_of(fence(inner), parent), child_of(fence(inner + outer), parent)) == ("ambiguous", inner + outer)


HALF = "def half(x):\n    return x / 2\n"
TABLE = "T = {}\nfor i in range(3):\n    T[i] = i\n"


@pytest.mark.parametrize(
    ("before", "after", "given", "formula", "value"),
    [
        ("A, B = 1, 2\n", "", "A = 3\n", "A + B", 5),
        ("A = 1; B = 2\n", "", "A = 3\n", "A + B", 5),
        (HALF, "f = lambda x, inner=f: -inner(x)\n", "", "half(x)", -1),
        (f"A = 1\n{HALF}", "", "from math import factorial as half\n", "half(x) + A", 3),
        (TABLE, "", "'A docstring.'\n", "T[x]", 2),
        (TABLE, "", "assert True\n", "T[x]", 2),
    ],
    ids=["tuple", "semicolon", "wrapper", "import", "docstring", "whole program"],
)
def test_a_partial_reply_means_what_it_says(before, after, given, formula, value):
    reply = fence(f"{given}def f(x):\n    return {formula}\n")
    exec(child_of(reply, f"{before}def f(x):\n    return 0\n{after}"), names := {})
    assert names["f"](2) == value


MODULE = """'Tolls.'
from __future__ import annotations
import math
import os

__all__ = ["toll"]
if os.name:
    pass
# Per kilometre.
RATE = 4


def round_up(x):
    return math.ceil(x * RATE)


def toll(km):
    return round_up(km)


def bill(km):
    return toll(km) + 1
"""


def rewritten_module(code, entries=("toll", "bill")):
    parent = Program.from_files({"toll.py": MODULE}, frozenset(entries))
    return read_reply(parent, fence(code), "stop").files["toll.py"]


def test_a_rewrite_of_some_functions_changes_nothing_else():
    child = rewritten_module("def toll(km):\n    return 2 * round_up(km)\n")
    assert child == MODULE.replace("return round_up", "return 2 * round_up")
    new = "TWO = 2\n\ndef bill(km):\n    return toll(km) + TWO"
    child = rewritten_module(f"import math\nimport sys\n{new}\nRATE = 5\n")
    expected = MODULE.replace("import os\n", "import os\nimport sys\n").replace("= 4", "= 5")
    assert child == expected.replace("def bill(km):\n    return toll(km) + 1", new)


def test_a_rewrite_of_a_whole_program_keeps_only_what_it_and_the_evaluator_need():
    child = rewritten_module("def toll(km):\n    return math.floor(km)\nprint(1)\n")
    assert re.findall(r"(?m)^\S+ ?\w*", child) == ["import math", "def toll", "print(1)", "def bill"]


@pytest.mark.parametrize(
    "code",
    [
        "def toll(km):\n    return km\n",
        "def toll(math):\n    RATE = 2\n    return math * RATE\n",
        "from cmath import pi as RATE\ndef toll(km):\n    return RATE\n",
    ],
)
def test_a_rewrite_may_drop_what_nothing_needs(code):
    assert rewritten_module(code, entries=["toll", "RATE"]) == code


LINES = st.lists(
    st.sampled_from([*PARENT.split("\n"), "x = 1", "rate = 7", '"""', "\\", "\r", "\x0c", "```", "======="])
    | st.text(max_size=6),
    max_size=6,
).map("\n".join)
SPANS = st.tuples(st.integers(0, 17), st.integers(1, 4)).map(lambda at: "\n".join(PARENT.split("\n")[at[0] :][: at[1]]))
PARTS = st.one_of(
    st.builds(edit, SPANS, LINES),
    st.builds(lambda old, new: edit(old, f"{old}\n{new}"), SPANS, LINES),
    st.builds(lambda old, new: fence(PARENT.replace(old, new, 1), ""), SPANS, LINES),
    st.builds(lambda code: fence(f"{code}\n", ""), LINES),
    LINES,
)


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.lists(PARTS, min_size=1, max_size=2).map("\n".join), st.sampled_from(["toll.py", "toll.txt"]), st.booleans())
def test_no_reply_changes_text_outside_the_block(reply, path, windows):
    head, block, tail = (part.replace("\n", "\r\n") if windows else part for part in (HEAD, BLOCK, TAIL))
    try:
        child = child_of(reply, head + block + tail, path)
    except Refusal:
        return
    assert child.startswith(head)
    assert child.endswith(tail)
    assert child.count("EVOLVE-BLOCK") == 2


FIXED = ["import os\n\n", "\nLIMIT = 9  \n", "def bill(km):\n    return 1"]
BLOCKS = [
    f"{fixed}# EVOLVE-BLOCK-START\n{block}# EVOLVE-BLOCK-END\n"
    for fixed, block in zip(FIXED, [BLOCK, "x = 1\n"], strict=False)
]
TWO_BLOCKS = "".join(BLOCKS) + FIXED[-1]
OWN_LINES = st.lists(st.sampled_from([*TWO_BLOCKS.split("\n"), "x = 2", "y = x", ""]), max_size=3).map("\n".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, 18), st.integers(1, 6), OWN_LINES, st.booleans())
def test_no_reply_changes_text_between_blocks_or_in_another_file(start, length, new, as_edit):
    old = "\n".join(TWO_BLOCKS.split("\n")[start : start + length])
    reply = "a.py\n" + (edit(old, new) if as_edit else fence(TWO_BLOCKS.replace(old, new, 1) + "\n"))
    try:
        child = read_reply(Program.from_files({"a.py": TWO_BLOCKS, "b.py": PARENT}), reply, "stop").files
    except Refusal:
        return
    assert re.split(r"# EVOLVE-BLOCK-START\n.*?# EVOLVE-BLOCK-END\n", child["a.py"], flags=re.DOTALL) == FIXED
    assert child["b.py"] == PARENT
