import ast
import itertools

import pytest
import z3
from hypothesis import given, settings
from hypothesis import strategies as st

from evolutiond.programs import prover
from evolutiond.programs.program import Program
from evolutiond.programs.proofs import may_earn_proof, proof_job
from evolutiond.programs.pure_functions import NUMBERS, NotProved, Run, Value

quickly = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def function(body, signature="a, b"):
    return body if "def " in body else f"def f({signature}):\n    " + body.replace("\n", "\n    ") + "\n"


def job(before, after, signature="a, b"):
    versions = (Program.from_files({"p.py": function(each, signature)}, frozenset({"f"})) for each in (before, after))
    return proof_job(*versions, {})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return (a + b) * (a - b) + b * b", "return a * a"),
        ("return a - a // b * b", "return a % b"),
        ("return (a + a + a + a) // 8", "return a >> 1"),
        ("return a % 16 % 8", "return a & 7"),
        ("return not (a < b or a == b)", "return a > b"),
        ("if a > b:\n    return a - b\nreturn b - a + 0 * a", "return abs(a - b)"),
        ("for i in range(10):\n    a += b\nreturn a", "return a + 10 * b"),
        ("a, b = b, a + b\nreturn b - a", "return a"),
        ("return b != 0 and a // b > 0 and b != 0", "return b != 0 and a // b > 0"),
        (
            "K = 3\ndef g(x): return x + x + x\ndef f(a): return g(a)",
            "K = 3\ndef g(x): return K * x\ndef f(a): return g(a)",
        ),
    ],
)
def test_an_equal_and_cheaper_child_is_proved(before, after):
    assert prover.prove(**job(before, after).payload)["proved"]


def test_parameters_may_be_booleans():
    rewrite = "return (a and b) or (a and not b)", "return a"
    assert prover.prove(**job(*rewrite, "a: bool, b: bool").payload)["proved"]
    assert not prover.prove(*map(function, rewrite))["proved"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return a + (a == 2**80)", "return a"),
        ("return -(-a // 2)", "return a // 2"),
        ("return abs(a % b)", "return a % b"),
        ("return a // b * 0", "return 0"),
        ("unused = a // b\nreturn a", "return a"),
        ("return (a > b) + 0", "return a > b"),
        ("return max(a > b, int(a > b))", "return int(a > b)"),
        ("return b != 0 and a // b > 0", "return a // b > 0"),
        ("return a * 2 / 2", "return a"),
        ("return a + 0\nyield", "return a"),
        ("if a:\n    c = 1\nreturn c * 0", "return 0"),
        ("if a:\n    return a + 0", "return a"),
        ("print(a)\nreturn a + 0", "return a"),
        ("return a**b * 0", "return 0"),
        ("return (a << b) * 0", "return 0"),
        ("def f(a: float): return a * 2 // 2", "def f(a: float): return a"),
        ("def f(a, b): return a + 0", "def f(b, a): return b"),
        ("@g\ndef f(a): return a + 0", "def f(a): return a"),
        ("def f(a): return f(a) * 0", "def f(a): return 0"),
        *(
            (common + "\ndef f(a): return " + before, common + "\ndef f(a): return " + after)
            for common, before, after in [
                ("abs = lambda x: x + 1", "abs(abs(a))", "abs(a)"),
                ("from other import *", "abs(abs(a))", "abs(a)"),
                ("K = 0\ndef g():\n    global K\n    K = 1", "a + K", "a"),
                ("K = max(0, 1, key=lambda x: -x)", "a * K", "a"),
                ("def g(a): return f(a > 0)", "a + 0", "a"),
                ("def g(): return f(0.5)", "a * 2 // 2", "a"),
            ]
        ),
    ],
)
def test_nothing_false_or_outside_the_subset_is_proved(before, after):
    assert not prover.prove(function(before), function(after))["proved"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return a + b", "return b + a"),
        ("return a + b + 1", "return a + b"),
        ("unused = a * b + 3\nreturn a + b", "return a + b"),
        ("if 1 > 2:\n    a = a * b\nreturn a + b", "return a + b"),
        ("return a + 2 * 3", "return a + 6"),
        ("def f(a): return a\ndef unused(a): return a + 0", "def f(a): return a\ndef unused(a): return a"),
        ("for i in range(10**9):\n    a += 0\nreturn a", "return a"),
        ("for i in range(99):\n    a *= a + 2\nreturn a * 0", "return 0"),
        ("return a" + " + 0" * 900, "return a"),
    ],
    ids=lambda text: text[:30],
)
def test_the_filter_spares_z3_what_cannot_earn_a_bonus(before, after):
    assert job(before, after) is None


def test_structural_earns_a_proof_only_below_the_length_of_the_start():
    short, start, padded = (Program.from_files({"a.py": f"y = {text}\n"}) for text in ("x", "x + 0", "x + 0 * 1"))
    assert [may_earn_proof("structural", child, start) for child in (short, start, padded)] == [True, False, False]
    assert may_earn_proof("llm", padded, start)


def test_z3_gives_up_at_its_resource_limit():
    verdict = prover.prove(function("return a**3 + b**3 + c**3 == 33", "a, b, c"), function("return False", "a, b, c"))
    assert verdict == {"proved": False, "detail": "Z3 gave up on f"}


def compound(inner):
    signs = st.sampled_from(["+", "-", "*", "//", "%", "<", "<=", "==", "!=", "and", "or", "&", "|", "^"])
    forms = [
        "(not {})",
        "(-{})",
        "(~{})",
        "(+{})",
        "abs({})",
        "int({})",
        "bool({})",
        "({} ** 2)",
        "({} >> 1)",
        "({} << 0)",
    ]
    forms += ["({} & 3)", "min({}, {})", "max({}, {})", "({} if {} else {})", "({} < {} <= {})", "({} or {} or {})"]
    return st.one_of(
        st.builds("({} {} {})".format, inner, signs, inner),
        st.builds(str.format, st.sampled_from(forms), inner, inner, inner),
    )


expressions = st.recursive(st.sampled_from([*"aabbpp012", "(-3)", "True", "False"]), compound, max_leaves=5)
bodies = st.builds(
    str.format,
    st.sampled_from(
        [
            "return {}",
            "a = {}\nreturn {}",
            "if {}:\n    return {}\nreturn {}",
            "if {}:\n    a, b = b, {}\nelif {}:\n    return p\nelse:\n    b %= a\nreturn {}",
            "for i in range(2):\n    if {}:\n        if p:\n            return i\n        a += {}\nreturn {}",
        ]
    ),
    *[expressions] * 4,
)
SIGNATURE = "a, b, p: bool"
ARGUMENTS = list(itertools.product([-7, -1, 0, 2, 2**65], [-2, 0, 1, 3], [False, True]))


def executed(text):
    namespace = {}
    exec(text, namespace)

    def outcome(arguments):
        try:
            return repr(namespace["f"](*arguments))
        except ZeroDivisionError:
            return "raises"

    return [outcome(arguments) for arguments in ARGUMENTS]


def described(raises, number, is_bool):
    return "raises" if raises else repr(bool(number) if is_bool else number)


@quickly
@given(bodies)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_both_algebras_agree_with_python(body):
    text = function(body, SIGNATURE)
    names, unknowns = {"f": ast.parse(text).body[0]}, z3.Ints("a b p")
    try:
        terms = Run(prover.TERMS, names, "f", list(map(Value, unknowns, [False, False, True])))
    except NotProved:
        assert set(body) & set("&|^")
        return
    parts = terms.raises.number, terms.result.number, z3.If(terms.result.is_bool, 1, 0)
    for arguments, expected in list(zip(ARGUMENTS, executed(text), strict=True))[len(body) % 3 :: 3]:
        run = Run(NUMBERS, names, "f", [Value(int(each), type(each) is bool) for each in arguments])
        assert described(run.raises.number, *run.result[:2]) == expected
        known = [(unknown, z3.IntVal(int(each))) for unknown, each in zip(unknowns, arguments, strict=True)]
        assert (
            described(*(z3.simplify(z3.substitute(z3.IntVal(0) + part, known)).as_long() for part in parts)) == expected
        )


@quickly
@given(
    expressions, expressions, st.sampled_from(["{0} + 0", "{0} or {0}", "{0} and {1}", "{0} if {1} else {0}", "{1}"])
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_is_proved_equal_runs_equal(first, second, form):
    before, after = (function(f"return {each}", SIGNATURE) for each in (form.format(first, second), first))
    if prover.prove(before, after)["proved"]:
        assert executed(before) == executed(after)
