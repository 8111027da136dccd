import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from evolutiond.anneal.ontology import read_ontology
from evolutiond.core.errors import TaskError
from evolutiond.core.spec import ExperimentSpec
from evolutiond.core.suggest import task_path
from evolutiond.documents import read_number, read_text, read_toml


def test_text_is_utf_8_with_any_line_ends_and_within_its_limit(tmp_path):
    file = tmp_path / "a"
    file.write_bytes("\ufeffé\r\nb\rc\n".encode())
    assert read_text(file, "a", 11) == "é\nb\nc\n"
    with pytest.raises(TaskError, match="a is larger than the limit of 10 bytes"):
        read_text(file, "a", 10)
    file.write_bytes(b"\xef\xbb\xbfa\n\xe9")
    with pytest.raises(TaskError, match="a, line 2: the byte 0xE9 is not UTF-8"):
        read_text(file, "a", 10)


@settings(derandomize=True)
@given(st.integers(-(10**6), 10**6), st.text("0123456789", min_size=1, max_size=4))
def test_a_comma_is_a_decimal_mark_unless_it_could_part_thousands(whole, fraction):
    ambiguous = len(fraction) == 3 and 0 < abs(whole) < 1000
    assert read_number(f"{whole},{fraction}") == (None if ambiguous else float(f"{whole}.{fraction}"))


def test_a_path_is_found_as_macos_saves_its_accents():
    assert task_path("train", "Données\\a.csv", ["donne\u0301es/A.CSV"]) == "donne\u0301es/A.CSV"


@pytest.mark.parametrize(
    ("path", "advice"), [("C:\\a.csv", "in the task folder"), ("../a.csv", "in the task folder"), (".d/a.csv", "a dot")]
)
def test_a_path_that_no_task_can_have_says_why(path, advice):
    with pytest.raises(TaskError, match=advice):
        task_path("train", path, ["a.csv"])


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"evaluations": 5}, r"it belongs under \[budget\]"),
        ({"budget": {"seed": 5}}, r"'seed' in \[budget\]; move it out"),
        ({"budget": {"patience": True}}, "must be a number"),
    ],
)
def test_a_slip_in_a_document_is_named(keys, advice):
    with pytest.raises(ValidationError, match=advice):
        ExperimentSpec.model_validate({"name": "t", "kind": "toy", **keys})


def test_an_ontology_is_read_whatever_the_case_of_its_keys_and_the_form_of_its_accents(tmp_path):
    (tmp_path / "o").write_text('{"Entities": [{"ID": "c", "Aliases": ["Cafe\u0301"], "importance": 1}]}', "utf-8")
    ontology = read_ontology(tmp_path / "o", "o.json")
    assert ontology.signature("un café") == ontology.signature("un cafe\u0301") == {2: 1}


def test_a_limit_with_a_point_for_thousands_is_refused_and_other_decimals_are_not(tmp_path):
    path = tmp_path / "experiment.toml"
    path.write_text("[budget]\nseconds = 3.600\n")
    with pytest.raises(TaskError, match=r"line 2: seconds = 3\.600 has two readings; write 3600 or 3\.6$"):
        read_toml(path)
    path.write_text("evaluations = 100.0\nseconds = 1.125\ntarget = 1.000\ntimeout_seconds = 1.500\n")
    assert read_toml(path) == {"evaluations": 100, "seconds": 1.125, "target": 1, "timeout_seconds": 1.5}
