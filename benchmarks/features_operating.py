"""The features for running a daemon: tokens, probes and backups."""

import json

from benchmarks.features_scene import Scene
from benchmarks.features_steps import (
    Feature,
    ask,
    listing,
    pages,
    request,
)


def _sign_in_and_out(scene: Scene) -> None:
    key = json.loads(ask(scene, "POST /sign-in", json={"secret": scene.daemon.token}))["key"]
    ask(scene, "DELETE /v1/session", headers={"Authorization": "", "X-Evolutiond-Key": key})
    scene.daemon.http.cookies.clear()


def _download(scene: Scene) -> None:
    with scene.daemon.http.stream("GET", "/v1/backup") as answer, (scene.out / "backup").open("wb") as file:
        file.writelines(answer.raise_for_status().iter_bytes())


def _upload(scene: Scene) -> None:
    with scene.backup.open("rb") as file:
        ask(scene, "POST /v1/restore?replace=true", content=file)


OPERATING = [
    listing("tokens", "/v1/tokens", "token ls"),
    Feature(
        "create a token",
        request("POST /v1/tokens", body=lambda s: {"name": s.it, "role": "viewer"}),
        lambda s: s.client.tokens.create(s.it, "viewer"),
        "token create {it}",
        Scene.new_name,
    ),
    Feature(
        "revoke a token",
        request("DELETE /v1/tokens/{it}"),
        lambda s: s.client.tokens.revoke(s.it),
        "token revoke {it}",
        lambda s: s.client.tokens.create(s.new_name(), "viewer").name,
    ),
    Feature("sign-in link", request("POST /v1/sign-in-links"), lambda s: s.client.tokens.sign_in_link(), "dashboard"),
    Feature("sign in and out", _sign_in_and_out),
    Feature("probes", request("/healthz", "/readyz")),
    Feature("workers", pages("/v1/workers"), lambda s: s.client.workers()),
    Feature("metrics", request("/metrics")),
    Feature("doctor", request("POST /v1/doctor"), lambda s: s.client.doctor(), "doctor"),
    Feature("backup", _download, lambda s: s.client.backups.save(s.out / "backup.zip"), "backup {out}"),
    Feature(
        "restore",
        _upload,
        lambda s: s.client.backups.restore(s.backup, replace=True),
        "restore {backup} --replace",
        lambda s: s.backup.exists() or s.client.backups.save(s.backup),
    ),
]
