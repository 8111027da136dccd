"""A daemon with a store of one size, and the inputs of that size, for `benchmarks.features`."""

import json
import random
import shutil
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.filling import POPULATION, add_generations, add_genomes, add_specimens, program, specimen
from evolutiond.client import Client, read_task
from evolutiond.core.cycles import ModuleRun
from evolutiond.core.heritage import DIVERSITY, INNOVATIONS, STONES
from evolutiond.core.modules import Keepsake, Memory, Strategy
from evolutiond.core.promotion import Check, Package
from evolutiond.core.records import GenomeDetail
from evolutiond.core.spec import Limits
from evolutiond.core.versions import Contents, Verdict, VersionState
from evolutiond.evolution.consolidation import strategy_id
from evolutiond.kinds import template_folder
from evolutiond.store.experiments import Standing
from evolutiond.store.ledger import BufferedLedger
from evolutiond.store.store import Store
from evolutiond.store.versions import VersionRows
from tests.support.daemon import Daemon, eventually

USUAL = {
    "experiments": 100,
    "genomes": 5_000,
    "stones": 50,
    "innovations": 5,
    "hints": 10,
    "modules": 10,
    "strategies": 20,
    "versions": 30,
    "cycles": 30,
    "schedules": 5,
    "tokens": 10,
    "task files": 20,
    "data rows": 2_000,
    "binary MB": 5,
}
CONFIG = '[llm]\nbase_url = "{}"\nmodel = "scripted"\n[sleep]\nmax_strategies = 500\n'
MODULE = "main"
_TASK = """name = "rules"
kind = "code"
goal = "Tune the rules."
evolve = ["program.py"]
evaluator = "evaluator.py"
operators = ["constants"]
judge = false
[budget]
evaluations = 10
"""
_MEASURES = ("objective", "score", "correctness", "throughput", "latency", "memory", "stability")


class Scene:
    """Its attributes fill the `{names}` in a feature's routes and command. `it` is what the feature's `before` made."""

    def __init__(self, daemon: Daemon, times: int) -> None:
        self.daemon, self.size = daemon, {name: usual * times for name, usual in USUAL.items()}
        self.numbers = count(1000)
        self.it: Any = None
        self.module, self.out = MODULE, daemon.folder / "out"
        self.task, self.binary_task, self.adapter_task = (daemon.folder / each for each in ("task", "binary", "lora"))
        self.bundle, self.backup = daemon.folder / "strategies.json", daemon.folder / "backup.zip"
        self._write_tasks()
        self._spec = (first := daemon.start().run(self.task)).spec
        assert first.state == "succeeded", first.error
        self.run = first.id
        self.paused = daemon.run(self.task, {"operators": ["constants", "llm"], "name": "paused"}).id
        self._add_through_the_api()
        daemon.stop()
        self.store = Store(daemon.data.path)  # It stays open, to prepare what a feature uses up.
        self._add_experiments()
        self._add_history()
        daemon.start()

    @property
    def client(self) -> Client:
        return self.daemon.client

    def forget_answers(self) -> None:
        """After any write that is no search's, the daemon builds every answer anew."""
        self.client.modules.activate(MODULE)

    def clear_output(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()

    def come_to_rest(self) -> None:
        """Ends whatever a feature has started."""
        for cycle in self.store.cycles.open():
            self.client.cycles.wait(self.client.cycles.cancel(cycle.id).id)
        for version in self.client.modules.challengers(MODULE):
            self.client.modules.reject(MODULE, version.number)
        for each in self.store.experiments.unfinished():
            self.daemon.http.post(f"/v1/experiments/{each}/{'pause' if each == self.paused else 'cancel'}")
        eventually(lambda: all(each["state"] == "idle" for each in self.client.workers()))

    def new_name(self) -> str:
        return f"new-{next(self.numbers)}"

    def new_program(self) -> Path:
        (path := self.daemon.folder / "program.py").write_text(program(next(self.numbers)))
        return path

    def new_task(self, folder: Path) -> Path:
        """Under a new name, and with files that the daemon has never had."""
        number = next(self.numbers)
        document = folder / "experiment.toml"
        document.write_text(f'name = "new-{number}"\n' + document.read_text().partition("\n")[2])
        for path in folder.glob("part_*"):
            path.write_bytes(path.read_bytes() + b"\n")
        return folder

    def new_experiment(self, genomes: int = 0, state: Any = "cancelled") -> str:
        made = self.store.experiments.create({**self._spec, "name": self.new_name()}, {}, None, "").id
        self.store.experiments.set_standing(made, Standing(state))
        if genomes:
            add_genomes(self.store, made, genomes)
            add_generations(self.store, made, genomes // POPULATION)
        return made

    def new_module(self) -> str:
        return self.client.modules.create(read_task(self.task, {"name": self.new_name()})).name

    def new_version(self, state: VersionState) -> int:
        strategy = _strategy(next(self.numbers))
        checks = [Check(measure=each, passed=True, detail="within its limit", p_value=0.01) for each in _MEASURES]
        package = Package(format="python", entry="program.py", files=strategy.files)
        with VersionRows(self.store.database).writing(MODULE) as history:
            against = {"against": history.module.version, "task_digest": history.module.task_digest}
            verdict = Verdict(passed=True, checks=checks, at=datetime.now(UTC), **against)
            version = history.add(Contents(strategy=strategy, package=package))
            history.save(version.model_copy(update={"state": state, "verdict": verdict}))
            history.summarize()
        return version.number

    def at_work(self) -> str:
        done = self.client.resume(self.paused, {"evaluations": 10**8}).evaluations
        return self.daemon.until(self.paused, lambda each: each.evaluations > done).id

    def _write_tasks(self) -> None:
        for folder in (self.task, self.binary_task):
            folder.mkdir()
            (folder / "experiment.toml").write_text(_TASK)
            (folder / "program.py").write_text(program(0))
            (folder / "evaluator.py").write_text("def evaluate(path):\n    return 0.5\n")
        for number in range(self.size["task files"]):
            (self.task / f"part_{number}.py").write_text(program(number))
        (self.binary_task / "part_0.bin").write_bytes(random.Random(0).randbytes(self.size["binary MB"] << 20))
        self.adapter_task.mkdir()
        spec = (template_folder("lora") / "experiment.toml").read_text().replace("train.jsonl", "part_0.jsonl")
        (self.adapter_task / "experiment.toml").write_text(spec)
        rows = (
            {"prompt": f"Which shelf holds order {n}, and why? " * 6, "completion": f"Shelf {n % 40}, by weight. " * 4}
            for n in range(self.size["data rows"])
        )
        (self.adapter_task / "part_0.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def _add_through_the_api(self) -> None:
        client, size = self.client, self.size
        client.modules.create(read_task(self.task, {"name": MODULE}))
        small = read_task(self.binary_task)
        del small.files["part_0.bin"]
        for number in range(1, size["modules"]):
            client.modules.create({**small.document(client.put_blob), "name": f"module-{number}"})
        for number in range(size["schedules"]):
            client.schedules.put(f"schedule-{number}", every_seconds=86_400)
        for number in range(size["tokens"]):
            client.tokens.create(f"token-{number}", "viewer")
        client.pause(client.resume(self.paused, {"evaluations": 10**8}).id)
        for number in range(size["hints"]):
            client.hint(self.paused, f"Try a smaller weight in rule {number}.")
        client.pause(self.at_work())  # It takes them in, and leaves room for more to wait.

    def _add_experiments(self) -> None:
        store, size = self.store, self.size
        add_genomes(store, self.paused, size["genomes"])
        add_genomes(store, self.run, size["genomes"])
        add_generations(store, self.run, size["genomes"] // POPULATION)
        for archive, specimens in {STONES: size["stones"], INNOVATIONS: size["innovations"], DIVERSITY: 20}.items():
            add_specimens(store, self.run, archive, specimens)
        ledger = BufferedLedger(store, self.run)
        self.champion = store.experiments.genome_count(self.run) - 1
        ledger.crown(self.champion, 1.0, 0.0)
        ledger.commit(ledger.search_state or {})
        for _ in range(size["experiments"] - 3):
            self.new_experiment()
        self.adapter = self.new_experiment()
        ledger = BufferedLedger(store, self.adapter)
        self.blob = store.blobs.put((self.binary_task / "part_0.bin").read_bytes())
        weights = {"adapter_model.safetensors": self.blob}
        ledger.put_genome(GenomeDetail(id=ledger.new_genome_id(), generation=0, operator="start", blobs=weights))
        ledger.crown(0, 1.0, 0.0)
        ledger.commit({})
        holding = Memory(strategies=[_strategy(0).model_copy(update={"blobs": weights})])
        store.modules.write_memory("module-2", holding, ["strategies"])

    def _add_history(self) -> None:
        store, size = self.store, self.size
        memory = Memory(
            strategies=list(map(_strategy, range(size["strategies"]))),
            stones=[Keepsake(**_with_files(each)) for each in range(size["stones"])],
            innovations=[Keepsake(**_with_files(each)) for each in range(size["innovations"])],
        )
        store.modules.write_memory(MODULE, memory, memory.model_fields_set)
        self.entry = memory.strategies[1].id
        for number in range(1, size["versions"]):
            self.new_version("rejected" if number % 2 else "retired")
        for _ in range(size["cycles"]):
            cycle = store.cycles.create([MODULE], Limits())
            store.cycles.end_run(cycle, ModuleRun(module=MODULE, state="succeeded", experiment=self.run))
        self.cycle = cycle.id


def _with_files(seed: int) -> dict[str, Any]:
    return specimen(seed).model_dump() | {"files": {"program.py": program(seed)}}


def _strategy(seed: int) -> Strategy:
    fields = _with_files(seed)
    return Strategy(**fields, id=strategy_id(fields["files"], {}), merit=0, confirmed_at=datetime.now(UTC))
