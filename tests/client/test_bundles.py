import json

import pytest

from evolutiond.client.bundles import read_bundle, write_bundle
from evolutiond.core.errors import TaskError
from evolutiond.core.modules import Bundle, SharedStrategy


def bundle(**strategy):
    return Bundle(format=1, kind="code", strategies=[SharedStrategy(score=1, lesson="多项式", **strategy)])


def no_blob(_):
    pytest.fail("no blob should travel")


def test_a_file_named_json_holds_json(tmp_path):
    written = bundle(files={"x.py": "X = 1\r\n"})
    write_bundle(file := tmp_path / "s.JSON", written, no_blob, force=False)
    assert json.loads(file.read_bytes()) == written.model_dump()
    assert read_bundle(file, no_blob) == written

    with pytest.raises(TaskError, match="binary files"):
        write_bundle(file, bundle(blobs={"w": "0" * 64}), no_blob, force=True)
    assert read_bundle(file, no_blob) == written


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n", "not UTF-8"),
        (b'{"format": 1,', "not valid JSON: .* line 1"),
        (b"[1]", "must be a JSON object"),
        (b"PK\x03\x04\x14\x00", "cut short"),
    ],
)
def test_a_damaged_or_foreign_file_is_refused_in_plain_words(tmp_path, data, cause):
    (file := tmp_path / "s.zip").write_bytes(data)
    with pytest.raises(TaskError, match=cause):
        read_bundle(file, no_blob)
