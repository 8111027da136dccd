"""Schedules under a clock that jumps."""

from contextlib import closing
from datetime import datetime

import pytest

from evolutiond.core.cycles import ScheduleRequest
from evolutiond.daemon.schedules import fire_due, follow_clock_back
from evolutiond.store.store import Store

FIRED = datetime.fromisoformat("2037-01-02T03:00Z")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(Store(tmp_path_factory.mktemp("store"))) as opened:
        yield opened


@pytest.mark.parametrize(
    ("timing", "now", "expected"),
    [
        ({"cron": "0 3 * * *"}, "2037-01-02T02:00Z", "2037-01-03T03:00Z"),  # It has fired, and does not again.
        ({"cron": "0 3 * * *"}, "2037-01-01T23:00Z", "2037-01-02T03:00Z"),
        ({"cron": "0 3 * * *"}, "2027-05-05T12:00Z", "2027-05-06T03:00Z"),
        ({"cron": "0 3 * * *"}, "2037-02-01T12:00Z", "2037-01-03T03:00Z"),  # After downtime it stays due.
        ({"cron": "0 * * * *"}, "2037-01-02T01:30Z", "2037-01-02T02:00Z"),
        ({"cron": "0 * * * *"}, "2037-01-02T02:59:58Z", "2037-01-02T04:00Z"),
        ({"every_seconds": 3600}, "2027-05-05T12:10Z", "2027-05-05T13:10Z"),
        ({"every_seconds": 3600}, "2037-01-02T03:40Z", "2037-01-02T04:00Z"),  # A restart moves nothing.
    ],
)
def test_a_schedule_follows_a_clock_that_is_set_back_as_cron_does(store, caplog, timing, now, expected):
    fire_due(store, [store.schedules.put("s", ScheduleRequest(**timing), FIRED)], FIRED)
    follow_clock_back(store, datetime.fromisoformat(now))
    next_at = store.schedules.get("s").next_at
    store.schedules.delete("s")
    assert next_at == datetime.fromisoformat(expected)
    assert "none of its modules is active" in caplog.text
