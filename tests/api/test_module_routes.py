import json
import zipfile

import pytest

from evolutiond.core.errors import TaskError
from tests.support.toys import Heir, Toy

SCHEDULE = "/v1/sleep-cycles/schedules/refused"
GOOD = {"files": {"a.txt": "a"}, "score": 1}


@pytest.fixture(scope="module")
def heir(toy_daemon):
    return Heir(toy_daemon)


def bundle(*strategies, kind="heir"):
    return {"format": 1, "kind": kind, "strategies": [GOOD, *({**GOOD, **each} for each in strategies)]}


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "detail"),
    [
        ("PUT", SCHEDULE, {"cron": "0 25 * * *"}, 422, "cron: the hour '25' must be from 0 to 23"),
        ("PUT", SCHEDULE, {"cron": "@daily", "timezone": "Europe/Pariss"}, 422, "did you mean 'Europe/Paris'?"),
        ("PUT", SCHEDULE, {"cron": "@daily", "timezone": "new york"}, 422, "did you mean 'America/New_York'?"),
        ("PUT", SCHEDULE, {"every_seconds": 5, "timezone": ""}, 422, "timezone: '' is not an IANA time zone"),
        ("PUT", SCHEDULE, {"cron": "@daily", "every_seconds": 5}, 422, "either cron or every_seconds"),
        ("PUT", SCHEDULE, {"every_seconds": 0}, 422, "every_seconds"),
        ("PUT", SCHEDULE, {"cron": "@daily", "modules": ["nobody"]}, 422, "modules: there is no module 'nobody'"),
        ("GET", SCHEDULE, None, 404, "there is no schedule 'refused'"),
        ("POST", "/v1/sleep-cycles", {"budget": {"second": 1}}, 422, "did you mean 'seconds'?"),
        ("POST", "/v1/sleep-cycles/nothing/cancel", None, 404, "no sleep cycle"),
        ("POST", "/v1/modules", {"name": "a b", "kind": "heir"}, 422, "name: 'a b' must be"),
        ("POST", "/v1/modules", {"name": "HEIR", "kind": "heir"}, 409, "already a module"),
        ("PUT", "/v1/modules/HEIR", {"kind": "toy"}, 422, "is of the kind heir"),
        ("PUT", "/v1/modules/HEIR", {"kind": "heir", "handycap": 1}, 422, "did you mean 'handicap'?"),
        ("PUT", "/v1/modules/nobody", {"kind": "heir"}, 404, "no module 'nobody'"),
        ("GET", "/v1/modules/HEIR/champion/archive", None, 404, "no champion"),
        ("GET", "/v1/modules/HEIR/stepping-stones/7/archive", None, 404, "no entry '7'"),
        ("GET", "/v1/modules/HEIR/blobs/" + "0" * 64, None, 404, "no blob"),
        ("POST", "/v1/modules/HEIR/strategies", {"files": {"a.txt": "a"}}, 409, "takes no hand-written strategies"),
        ("POST", "/v1/modules/HEIR/strategies/import", bundle(kind="code"), 422, "of the kind 'code'"),
        ("POST", "/v1/modules/HEIR/strategies/import", bundle({"files": {"../a": ""}}), 422, "strategies.1"),
        ("POST", "/v1/modules/HEIR/strategies/import", bundle({"files": {}}), 422, "neither files nor blobs"),
        ("POST", "/v1/modules/HEIR/strategies/import", bundle({"blobs": {"w": "0" * 64}}), 422, "there is no blob"),
        ("POST", "/v1/modules/HEIR/strategies/import", bundle(*[{}] * 1000), 422, "at most 1000"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause_and_changes_nothing(heir, method, path, body, status, detail):
    before, content = heir.module, json.dumps(body or {}).replace("HEIR", heir.name)
    response = heir.daemon.http.request(method, path.replace("HEIR", heir.name), content=content)
    assert response.status_code == status
    assert detail in response.json()["detail"]
    assert heir.module == before


def test_a_schedule_that_is_set_again_stays_due_unless_its_timing_changes(toy_daemon):
    schedules = toy_daemon.client.schedules
    first = schedules.put("again", every_seconds=86_400)
    assert schedules.put("again", every_seconds=86_400, budget={"seconds": 5}).next_at == first.next_at
    assert schedules.put("again", every_seconds=2 * 86_400).next_at > first.next_at
    schedules.delete("again")


def test_the_archives_and_fitness_terms_are_served_without_vectors(toy_daemon):
    experiment_id = Toy(toy_daemon, kind="heir").id
    toy_daemon.wait(experiment_id)
    first = toy_daemon.http.get(f"/v1/experiments/{experiment_id}/stepping-stones", params={"limit": 2}).json()
    rest = toy_daemon.http.get(f"/v1/experiments/{experiment_id}/stepping-stones", params={"after": first["next"]})
    stones = first["items"] + rest.json()["items"]
    assert sorted(stone["genome"] for stone in stones) == [0, 3, 4]
    assert set(stones[0]) == {"id", "genome", "score", "stale", "lesson", "traits"}
    diversity = toy_daemon.client.diversity(experiment_id)
    assert diversity.mandate == {"level": "all is well"}
    assert [each.genome for each in diversity.archive] == [
        each.genome for each in toy_daemon.client.innovations(experiment_id)
    ]
    assert next(toy_daemon.client.genomes(experiment_id)).fitness_terms == {"perf": 0.5}


def test_a_file_of_strategies_may_be_plain_json_or_packed_again_but_not_damaged(toy_daemon, tmp_path):
    modules, name, file = toy_daemon.client.modules, Heir(toy_daemon).name, tmp_path / "file"
    file.write_text(json.dumps(bundle(), indent=1), encoding="utf-8-sig", newline="\r\n")
    added = modules.import_strategies(name, file).added
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("folder/Strategies.JSON", json.dumps(bundle()).encode("utf-8-sig"))
    assert modules.import_strategies(name, file).known == added
    with pytest.raises(TaskError, match="already exists"):
        modules.export_strategies(name, file)

    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("strategies.json", json.dumps(bundle({"blobs": {"w": "0" * 64}})))
        archive.writestr("blobs/" + "0" * 64, "something else")
    for data, cause in ((file.read_bytes(), "is damaged"), (file.read_bytes()[:60], "not a zip"), (b"{}", "format")):
        file.write_bytes(data)
        with pytest.raises(TaskError, match=cause):
            modules.import_strategies(name, file)
    modules.delete_strategy(name, added[0])
    assert list(modules.strategies(name)) == []
