import json
import logging
import subprocess
import sys

import pytest

from evolutiond.logs import TextFormatter

SCRIPT = """
import logging, sys
from evolutiond.core.settings import Settings
from evolutiond.data_folder import DataFolder
from evolutiond.logs import configure_logging

given = {"llm": {"endpoints": {"judge": {"api_key_env": "KEY"}}}, "telemetry": {"log_format": sys.argv[1]}}
configure_logging(Settings.model_validate(given), DataFolder("unused"), embedded=False)
logging.getLogger("evolutiond.x").debug("too small")
try:
    raise ValueError(sys.argv[2])
except ValueError:
    logging.getLogger("library").exception("said %s", sys.argv[2], extra={"detail": [sys.argv[2]], "count": 2})
"""
SECRETS = "hub-SECRET the-SECRET-key evd_SECRET_aaaaaaaaaaaaaaaaaaaa Bearer SECRETaaaaaaaaaaaa db://me:SE@CRET@host/db?password=SECRET"


@pytest.mark.parametrize("log_format", ["auto", "text"])
def test_secrets_are_taken_out_of_messages_fields_and_tracebacks(log_format):
    command = [sys.executable, "-c", SCRIPT, log_format, SECRETS]
    env = {"KEY": "the-SECRET-key", "HF_TOKEN": "hub-SECRET"}
    log = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    assert "CRET" not in log
    assert log.count("[hidden] [hidden] [hidden] Bearer [hidden] db://[hidden]@host/db?password=[hidden]") == 3
    if log_format == "auto":
        entry = json.loads(log)
        assert (entry["level"], entry["logger"], entry["count"]) == ("error", "library", 2)
        assert entry["traceback"].startswith("Traceback")


def test_text_can_neither_forge_a_record_nor_steer_the_terminal():
    record = logging.LogRecord("n", logging.INFO, "", 0, "a\n2027 ERROR forged\r\x1b[2J", None, None)
    assert TextFormatter().format(record).endswith(" INFO n: a\n  2027 ERROR forged\\r\\x1b[2J")
