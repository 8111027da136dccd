import pytest

from evolutiond.client.candidates import read_candidate
from evolutiond.core.errors import TaskError

EVOLVED = ["main.py", "a/util.py", "b/util.py", "b/only.py"]


@pytest.fixture
def write(tmp_path):
    def write(name, data=b"x = 1\n"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def test_files_and_folders_find_their_places(write, tmp_path):
    assert list(read_candidate([write("idea.txt")], ["main.py"])) == ["main.py"]
    assert list(read_candidate([write("b/util.py"), write("ONLY.PY")], EVOLVED)) == ["b/util.py", "b/only.py"]
    assert list(read_candidate([tmp_path], EVOLVED)) == ["b/util.py"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_any_usual_encoding_gives_the_same_text(write, encoding):
    assert read_candidate([write("main.py", "é = 1\n".encode(encoding))], EVOLVED) == {"main.py": "é = 1\n"}


def test_what_cannot_be_placed_or_read_is_refused(write, tmp_path):
    for given, words in [
        ([write("util.py")], "cannot tell which"),
        ([write("main.py"), write("other/main.py")], "given twice"),
        ([write("empty/notes.txt").parent], "holds none"),
        ([write("latin/main.py", b"\xe9\n")], "save the file as UTF-8"),
        ([write("huge/main.py", b"#" * 8_000_001)], "limit"),
        ([tmp_path / "gone" / "main.py"], "cannot read"),
    ]:
        with pytest.raises(TaskError, match=words):
            read_candidate(given, EVOLVED)
