"""The daemon's side of a graft: prepare, train until the budget is spent, tune, and test."""

import json
from collections.abc import Mapping

from pydantic import BaseModel

from evolutiond.core.jobs import Job
from evolutiond.core.kind import Ledger, Task
from evolutiond.core.records import Generation, GenomeDetail, Json
from evolutiond.graft import report
from evolutiond.graft.spec import CONFIG, GraftSpec

TESTS = ("accept", "select", "sweep")
MOST_STEPS_IN_A_JOB = 1000
STAGES = {
    "prepare": "loading the model and measuring what it feels",
    "tune": "searching the half-life and the strength",
    "accept": "testing on unseen prompts and states",
}


class Progress(BaseModel):
    blobs: dict[str, str] = {}
    waiting: int = 0
    deployment: Json | None = None
    """Is None until the latest checkpoint has been tuned."""
    tested: bool = False
    parent: int = 0
    """The genome that was tested last."""


class GraftSearch:
    def __init__(self, task: Task[GraftSpec], ledger: Ledger, state: Json | None) -> None:
        self.task, self.ledger = task, ledger
        self.progress = Progress.model_validate(state or {})

    def state(self) -> Json:
        return self.progress.model_dump(mode="json")

    def ask(self, free: Mapping[str, int]) -> list[Job]:
        if self.progress.waiting:
            return []
        jobs = self._next_jobs()
        self.progress.waiting = len(jobs)
        return jobs

    def tell(self, job: Job, result: Json, seconds: float) -> None:
        progress, ledger = self.progress, self.ledger
        progress.waiting -= 1
        for name, blob in result.get("blobs", {}).items():
            progress.blobs[name] = blob
            ledger.hold_blob(name, blob)
        if "report" in result:
            ledger.update_report(result["report"])
        match job.payload["step"]:
            case "prepare":
                ledger.put_genome(GenomeDetail(id=ledger.new_genome_id(), generation=0, operator="start"))
                ledger.add_event("stage", {"stage": "training"})
            case "train":
                self._trained(result["steps"])
            case "tune":
                progress.deployment = result["report"]["deployment"]
            case "accept":
                self._accepted(result["report"], result["genome"])

    def _next_jobs(self) -> list[Job]:
        progress, budget, usage = self.progress, self.task.spec.budget, self.ledger.usage
        if not progress.blobs:
            return [self._job("prepare")]
        if not (spent := budget.spent(usage)):
            limits = filter(None, [budget.generations, budget.evaluations])
            return [self._job("train", most=min([MOST_STEPS_IN_A_JOB, *(each - usage.generations for each in limits)]))]
        if progress.deployment is None:
            return [self._job("tune")]
        if not progress.tested:
            return [self._job(step, deployment=progress.deployment) for step in TESTS]
        self.ledger.update_report({"stopped_by": spent})
        return []

    def _job(self, step: str, **arguments: object) -> Job:
        if step in STAGES:
            self.ledger.add_event("stage", {"stage": STAGES[step]})
        payload = {
            "step": step,
            "spec": self.task.spec.model_dump(mode="json"),
            "files": dict(self.task.files),
            "blobs": dict(self.progress.blobs),
            "generation": self.ledger.usage.generations,
        }
        return Job("device", "evolutiond.graft.jobs:run", payload | arguments)

    def _trained(self, steps: list[Json]) -> None:
        """One step is one generation and one evaluation. It has no score, since only the test is on unseen prompts."""
        self.progress.deployment, self.progress.tested = None, False
        usage = self.ledger.usage
        for step in steps:
            self.ledger.add_generation(
                Generation(generation=usage.generations + 1, best_score=None, mean_score=None, diversity=None, **step)
            )
            usage.evaluations += 1

    def _accepted(self, findings: Json, files: Json) -> None:
        progress, ledger = self.progress, self.ledger
        untrained_bits = findings["untrained_bits"]
        ledger.put_genome(ledger.genome(0).model_copy(update={"status": "scored", "score": untrained_bits}))
        genome = GenomeDetail(
            id=ledger.new_genome_id(),
            generation=ledger.usage.generations,
            parents=[progress.parent],
            operator="training",
            status="scored",
            score=findings["bits"],
            reason=report.failure(findings),
            metrics={name: findings[name] for name in ("accuracy", "extra_nll", "untrained_bits")},
            **files,
        )
        ledger.put_genome(genome)
        progress.parent, progress.tested = genome.id, True
        champion = self._champion()
        assert champion.score is not None
        ledger.crown(champion.id, champion.score, champion.metrics.get("untrained_bits", untrained_bits))
        ledger.update_report(report.conclusion(findings, genome.id, champion.id))

    def _champion(self) -> GenomeDetail:
        """The bridge with the most bits among those that passed every test, or else the start."""
        start, *tested = map(self.ledger.genome, range(self.progress.parent + 1))
        passed = (each for each in tested if json.loads(each.files[CONFIG])["passed"])
        return max(passed, key=lambda each: each.score or 0, default=start)
