import io
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evolutiond.core.errors import TaskError
from evolutiond.graft.oscillators import neighbours, oscillate
from evolutiond.graft.states import read_lines, read_states


def as_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def read(tmp_path, name, content, width=None):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_states(tmp_path / name, name, width)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npy", as_npy([[1.5, -2, 3], [4, 5, 0.25]])),
        ("a.jsonl", "[1.5, -2, 3]\n[4, 5, 2.5e-1]"),
        ("a.CSV", '\ufeffRun 7\r\n\r\nx,y,z\r\n"1.5", -2,3,\r\n,,\r\n4,5,.25\r\n'),
        ("a.csv", "0,1,2\n1.5,-2,3\n4,5,0.25\n"),
        ("a.csv", "x;y;z\n1,5;-2;3\n4;5;0,25\n"),
        ("a.tsv", "1.5\t-2\t3\n4\t5\t0.25\n"),
        ("a.txt", "# from savetxt\n 1.5  -2 3\n4 5 0.25\n"),
        ("a.csv", '"1,5","-2",3\n4,5,"0,250"\n'),
    ],
    ids=range(8),
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path, name, content).tolist() == [[1.5, -2, 3], [4, 5, 0.25]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "1,2\n3,nan\n", "a.csv, line 2: number 2 is NaN"),
        ("a.csv", "1,2\n3,4,5\n", "line 2: the state has 3 numbers, and 2 are expected"),
        ("a.csv", "1,2,3\n", "line 1: the state has 3 numbers, and 2 are expected"),
        ("a.csv", "1,,2\n", "line 1: number 2 is '', not a number"),
        ("a.csv", "1,2\nx,y\n", "line 2: number 1 is 'x'"),
        ("a.csv", "x,y\n", "has no states"),
        ("a.csv", b"1,2\n\xff", "line 2: the byte 0xFF is not UTF-8"),
        ("a.csv", '1,2\n3,"1,234"\n', "line 2: number 2 is '1,234'"),
        ("a.csv", ",x,y\n0,1,2\n", "line 1: the first column has no name"),
        ("a.npy", as_npy([[1, 2], [-np.inf, 0]]), "row 2: number 1 is infinite"),
        ("a.npy", as_npy([[1, 1e300]]), "number 2 is beyond"),
        ("a.npy", as_npy(np.zeros((4, 2, 2))), r"the shape \[4, 2, 2\]"),
        ("a.npy", as_npy(np.zeros((4, 2), complex)), "real numbers"),
        ("a.npy", as_npy(np.array([[{}, {}]])), "not a NumPy array of numbers"),
        ("a.npy", as_npy(np.zeros((4, 2)))[:-9], "not a NumPy array of numbers"),
        ("a.npy", b"", "not a NumPy array of numbers"),
        ("a.pt", b"", "must be .npy"),
    ],
    ids=range(17),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    with pytest.raises(TaskError, match=cause):
        read(tmp_path, name, content, width=2)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(arrays(np.float32, (3, 4), elements=st.floats(-(2.0**50), 2.0**50, width=32)), st.sampled_from(",;\t| "))
def test_written_states_read_back_exactly(states, separator):
    lines = [separator.join(map(repr, row)) for row in states.tolist()]
    assert np.array_equal(list(read_lines(lines, "lines")), states)


def test_the_oscillators_stay_between_synchrony_and_disorder():
    assert sorted(neighbours(256)[0]) == [1, 1, 2, 4, 8, 16, 32, 64, 128, 255]
    states = np.stack(list(islice(oscillate(256, 0), 2000)))
    order = abs(np.exp(1j * np.arctan2(states[:, 256:], states[:, :256])).mean(1))
    assert order.mean() == pytest.approx(0.5, abs=0.1)
    assert order.max() < 0.95
    assert np.array_equal(states[0], next(oscillate(256, 0)))
    assert not np.allclose(states[0], next(oscillate(256, 0, run=1)))
