"""Metrics, and the export of telemetry."""

import csv
import io
import json
import re
import tracemalloc
from contextlib import closing
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from evolutiond.api.exports import MAX_SPREAD_COLUMNS, defused, telemetry_file
from evolutiond.core.errors import TaskError
from evolutiond.core.records import GenomeDetail
from evolutiond.core.settings import TelemetrySettings
from evolutiond.protocol import MAX_PAGE
from evolutiond.store.errors import NotFound
from evolutiond.store.store import Store
from evolutiond.store.tables import genomes
from evolutiond.store.telemetry import genome_row
from tests.support.commands import invoke
from tests.support.toys import Toy


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, TelemetrySettings())) as opened:
        yield opened


def experiment_with(store, changes):
    experiment_id = store.experiments.create({"name": "n", "kind": "toy"}, {}, None, "digest").id
    made = (GenomeDetail(id=n, generation=0, operator="o", **change) for n, change in enumerate(changes))
    with store.database.write() as connection:
        connection.execute(
            genomes.insert(), [genome_row(each, None) | {"experiment_id": experiment_id} for each in made]
        )
    return experiment_id


def csv_rows(data):
    return list(csv.DictReader(io.StringIO(data.decode(), newline="")))


def scrape(daemon):
    families = text_string_to_metric_families(daemon.http.get("/metrics").raise_for_status().text)
    return [sample for family in families for sample in family.samples]


def test_metrics_follow_an_experiment_and_no_request_adds_a_label(either_toy_daemon):
    daemon, name = either_toy_daemon, 'a "name"\nevolutiond_info 2'
    toy = Toy(daemon, 3, faults={2: "bad-key"}, name=name)
    paused = daemon.until(toy.id, lambda experiment: experiment.state == "paused")
    daemon.http.get("/nowhere-in-particular")
    samples = scrape(daemon)
    own = {each.name: each for each in samples if each.labels.get("experiment") == toy.id}
    assert own["evolutiond_experiment_evaluations_total"].value == paused.evaluations
    assert own["evolutiond_experiment_evaluations_total"].labels["name"] == name
    assert getattr(own.get("evolutiond_experiment_best_score"), "value", None) == paused.best_score
    values = {(each.name, *each.labels.values()): each.value for each in samples}
    assert values["evolutiond_experiments", "paused"] >= 1
    assert values["evolutiond_workers", "cpu", "idle"] + values["evolutiond_workers", "cpu", "busy"] == 2
    assert values["evolutiond_http_requests_total", "GET", "/v1/experiments/{experiment_id}", "200"] >= 1
    assert values["evolutiond_http_requests_total", "GET", "other", "404"] >= 1
    assert min(values["evolutiond_disk_free_bytes",], values["process_resident_memory_bytes",]) > 0
    daemon.client.cancel(toy.id)
    assert toy.id not in str(scrape(daemon))


def test_exports_hold_what_the_lists_do(toy_daemon):
    toy = Toy(toy_daemon, remark="one\u2028line")
    toy_daemon.wait(toy.id)
    for table, key in (("genomes", "score"), ("generations", "usage.evaluations"), ("events", "type")):
        listed = toy_daemon.http.get(f"/v1/experiments/{toy.id}/{table}").json()["items"]
        toy_daemon.client.telemetry.export(toy.id, table, lines := io.BytesIO(), "jsonl")
        assert list(map(json.loads, lines.getvalue().decode().splitlines())) == listed
        toy_daemon.client.telemetry.export(toy.id, table, sheet := io.BytesIO())
        assert [row[key] for row in csv_rows(sheet.getvalue())] == [
            str(reduce(getitem, key.split("."), each)) for each in listed
        ]

    file = toy_daemon.folder / f"{toy.id}.jsonl"
    invoke(toy_daemon, "telemetry", toy.id, "events", "--out", file)
    assert file.read_bytes() == lines.getvalue()
    with pytest.raises(TaskError, match="--force"):
        invoke(toy_daemon, "telemetry", toy.id, "--out", file)
    assert invoke(toy_daemon, "telemetry", toy.id, "--out", "-").startswith("id,generation,parents,")
    assert invoke(toy_daemon, "telemetry", toy.id, "--out", "-", "--format", "jsonl").startswith('{"id":0,')


def test_csv_holds_no_formula_keeps_numbers_and_loses_no_metric(store):
    many = {f"m{n}": -1.0 for n in range(MAX_SPREAD_COLUMNS)}
    changes = [{"reason": "=1+1", "score": -2.5, "metrics": {"a;=b": 1.0}}, {"reason": 'x\n@y, "z"', "metrics": many}]
    first, second = csv_rows(b"".join(telemetry_file(store, experiment_with(store, changes), "genomes", "csv")))
    assert (first["reason"], first["score"], first["metrics.a;'=b"]) == ("'=1+1", "-2.5", "1.0")
    assert (second["reason"], second["score"], second["metrics.m0"]) == ('x\n\'@y, "z"', "", "-1.0")
    assert json.loads(second["metrics"]) == many


@settings(derandomize=True, deadline=None, database=None)
@given(st.text('=+-@;\t\r\n" a1'))
def test_no_cell_starts_a_formula_whatever_the_separator(text):
    assert defused(text).replace("'", "") == text
    assert not any(cell.lstrip('" ').startswith(tuple("=+-@")) for cell in re.split("[;\t\r\n]", defused(text)))


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_an_export_takes_no_more_memory_for_more_rows(store, file_format, monkeypatch):
    monkeypatch.setattr("evolutiond.api.exports.MAX_PAGE", page := 200)

    def peak(pages):
        experiment_id = experiment_with(store, [{"reason": "x" * 500}] * (pages * page))
        tracemalloc.start()
        try:
            lines = sum(chunk.count(b"\n") for chunk in telemetry_file(store, experiment_id, "genomes", file_format))
            assert lines == pages * page + (file_format == "csv")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2) * 1.5 > peak(6)


def test_an_export_breaks_off_if_the_experiment_is_deleted_meanwhile(store):
    experiment_id = experiment_with(store, [{}] * (MAX_PAGE + 1))
    next(chunks := telemetry_file(store, experiment_id, "genomes", "jsonl"))
    store.experiments.delete(experiment_id)
    with pytest.raises(NotFound):
        list(chunks)
