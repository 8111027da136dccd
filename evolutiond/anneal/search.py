"""The daemon's side of a schedule: which phase comes next, and what its result means."""

from statistics import fmean

from evolutiond.anneal import report
from evolutiond.anneal.schedule import phase_at
from evolutiond.anneal.spec import AnnealSpec, Phase
from evolutiond.anneal.state import AnnealProgress, Standing
from evolutiond.core.jobs import Job
from evolutiond.core.kind import Ledger, Task
from evolutiond.core.records import Generation, GenomeDetail, Json
from evolutiond.lora.adapter_search import FAILURES_PER_ROLLBACK, MOST_ROLLBACKS_IN_A_ROW, AdapterSearch
from evolutiond.lora.shapes import Shape

JOBS = "evolutiond.anneal.jobs"
REPORTED_PHASES = 500


class AnnealSearch(AdapterSearch):
    spec: AnnealSpec
    progress: AnnealProgress
    prefers_later = True  # a few prompts soon all score 1, while training still pays on others

    def __init__(self, task: Task[AnnealSpec], ledger: Ledger, state: Json | None) -> None:
        super().__init__(task, ledger, AnnealProgress.model_validate(state or {}))

    def _next_jobs(self, devices: int) -> list[Job]:
        progress = self.progress
        if progress.calibration is None:
            return [self._job("prepare", JOBS)]
        while True:
            stop, cycles = self._stop_reason(), self.ledger.usage.generations
            if progress.unvalidated and (stop or cycles - progress.validated >= self.spec.checkpoints.validate_every):
                return [self._job("validate", JOBS, checkpoint=progress.current.checkpoint)]
            if stop:
                return self._finish(stop)
            if adoption := self._adoption():
                return [adoption]
            if self._phase.type != "recovery" or self._collapsed(progress.current.collapse_index) or self._regressed():
                return [self._run_phase()]
            self._advance()

    def _told(self, job: Job, result: Json, seconds: float) -> None:
        if job.memo["step"] == "validate":
            self._validated(result)
        else:
            self._phase_ended(result, job.payload["regressed"], seconds)

    @property
    def _phase(self) -> Phase:
        return phase_at(self.spec.schedule, self.progress.position.slot)

    def _next_evaluations(self) -> int:
        if self._phase.type == "evolution":
            return self.spec.population.size * (self._phase.generations or self.spec.schedule.generations)
        return self.spec.lamarckian.size

    def _collapsed(self, index: float | None) -> bool:
        """A start that is above the ceiling already must get no worse."""
        return (index or 0.0) > max(self.spec.guards.ceiling, self.progress.start_collapse_index)

    def _regressed(self) -> list[str]:
        peaks, tolerance = self.progress.peaks, self.spec.recovery.tolerance
        return [name for name, score in self.progress.current.skills.items() if peaks[name] - score > tolerance + 1e-9]

    def _run_phase(self) -> Job:
        progress, current = self.progress, self.progress.current
        if current.checkpoint is None and progress.best:  # a module's adapter has beaten the start
            current.genome = progress.best.genome
        last = self.spec.budget.generations or self.spec.schedule.cycles
        self.ledger.add_event("stage", {"stage": f"cycle {progress.position.cycle} of {last}: {self._phase.label}"})
        return self._job(
            "run_phase",
            JOBS,
            checkpoint=current.checkpoint,
            adapter=None if current.checkpoint else self._adapter(current.genome),
            regressed=self._regressed() if self._phase.type == "recovery" else [],
            **progress.model_dump(include={"position", "plan", "retreats"}),
        )

    def _prepared(self, result: Json) -> None:
        super()._prepared(result)
        progress, skills = self.progress, report.by_skill(result["genome"]["metrics"])
        progress.plan, progress.start_collapse_index, progress.peaks = result["plan"], result["collapse_index"], skills
        progress.current = Standing(score=result["score"], skills=skills, collapse_index=result["collapse_index"])
        progress.healthy = progress.current.model_copy()
        progress.phases = [{"cycle": 0, "at": 0, "type": "start", "name": "start", **self._measured()}]
        self.ledger.hold_blob("plan", result["plan"])
        unchanged = report.before_and_after(result["preflight"], result["preflight"])
        self.ledger.update_report({"phases": progress.phases, **unchanged})

    def _measured(self) -> Json:
        return self.progress.current.model_dump(include={"score", "skills", "collapse_index"})

    def _phase_ended(self, result: Json, regressed: list[str], seconds: float) -> None:
        progress, phase = self.progress, self._phase
        self.ledger.usage.evaluations += self._next_evaluations()
        progress.position = position = progress.position.model_validate(result["position"])
        progress.current = Standing.model_validate(result | {"genome": progress.current.genome})
        progress.unvalidated = True
        progress.peaks |= {name: max(each, progress.peaks.get(name, each)) for name, each in result["skills"].items()}
        self.ledger.hold_blob("checkpoint", result["checkpoint"])
        at = (position.slot + 1) / len(self.spec.schedule.phases)
        record = {"cycle": position.cycle, "at": at, "type": phase.type, "name": phase.label, **self._measured()}
        record |= {"terms": result["terms"], "seconds": seconds}
        if phase.type == "recovery":
            record["regressed"] = regressed
        progress.phases = [*progress.phases, record][-REPORTED_PHASES:]
        progress.cycle.append(record | {"members": [member["score"] for member in result["members"]]})
        population = {"members": result["members"]} if result["members"] else {}
        self.ledger.add_event("phase", record | population)
        self.ledger.update_report({"phases": progress.phases, **population})
        self._advance()

    def _advance(self) -> None:
        """To the next slot. A cycle that ends is a generation."""
        progress, position = self.progress, self.progress.position
        position.slot += 1
        if position.slot % len(self.spec.schedule.phases):
            return
        ran, current = progress.cycle, progress.current
        names = dict.fromkeys(name for record in ran for name in record["terms"])
        metrics = {name: fmean(each["terms"][name] for each in ran if name in each["terms"]) for name in names}
        metrics |= {f"skill/{name}": score for name, score in current.skills.items()}
        members = [score for score in (ran[-1]["members"] if ran else ()) if score is not None]
        generation = Generation(
            generation=position.cycle,
            seconds=sum(record["seconds"] for record in ran),
            best_score=current.score,
            mean_score=fmean(members) if members else current.score,
            diversity=None,
            metrics=metrics | {"collapse_index": current.collapse_index or 0.0},
        )
        self.ledger.add_generation(generation)
        position.cycle, progress.cycle = position.cycle + 1, []

    def _validated(self, result: Json) -> None:
        progress = self.progress
        progress.validated, progress.unvalidated = self.ledger.usage.generations, False
        genome = self._checkpoint(
            result, self.spec.schedule.preset, [progress.current.genome], Shape(**result["shape"])
        )
        if genome.score is None:
            self._refused(genome)
            return
        progress.current.genome, progress.failures, progress.rollbacks = genome.id, 0, 0
        progress.healthy, progress.retreats = progress.current.model_copy(), max(0, progress.retreats - 1)
        self.ledger.hold_blob("healthy", progress.healthy.checkpoint)

    def _refused(self, refused: GenomeDetail) -> None:
        """A format that is half learnt often reads as incoherent, so only collapse goes back at once."""
        progress = self.progress
        progress.failures += 1
        if not self._collapsed(refused.metrics.get("collapse_index")) and progress.failures % FAILURES_PER_ROLLBACK:
            return
        progress.current, progress.strict = progress.healthy.model_copy(), True
        progress.rollbacks, progress.retreats = progress.rollbacks + 1, progress.retreats + 1
        self.ledger.hold_blob("checkpoint", progress.current.checkpoint)
        self.ledger.add_event("rollback", {"from": refused.id, "to": progress.current.genome, "reason": refused.reason})
        if progress.rollbacks >= MOST_ROLLBACKS_IN_A_ROW:
            progress.stopped = "guards"

    def _confirmed(self, result: Json) -> None:
        super()._confirmed(result | report.before_and_after(**result["measures"]))
