import pytest

from evolutiond.core.errors import TaskError
from evolutiond.data_folder import DataFolder


def test_a_token_file_is_read_as_editors_save_it_or_refused_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.delenv("EVOLUTIOND_TOKEN", raising=False)
    folder = DataFolder(tmp_path)
    folder.token_file.write_text("chosen\r\n", "utf-8-sig")
    assert folder.token() == "chosen"
    folder.token_file.write_text("chosen\r\n", "utf-16")
    with pytest.raises(TaskError, match="save the file as UTF-8"):
        folder.token()
