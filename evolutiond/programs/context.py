"""What the parts of one search share: its task, its record, its state and its randomness."""

from collections import OrderedDict
from typing import Any

import numpy as np

from evolutiond.core.kind import Ledger, Task
from evolutiond.core.records import GenomeDetail
from evolutiond.evolution.evolver import Evolver, fresh_entropy
from evolutiond.evolution.fitness import perf_from_regression
from evolutiond.evolution.member import Mating, Member
from evolutiond.evolution.vectors import pack
from evolutiond.programs.admission import starting_program
from evolutiond.programs.entries import entry_names
from evolutiond.programs.evaluation import Evaluations
from evolutiond.programs.outcome import Outcome
from evolutiond.programs.pipeline.spec import RESILIENCE
from evolutiond.programs.program import Program
from evolutiond.programs.spec import CodeSpec
from evolutiond.programs.state import SearchState, Ticket

START = 0
VECTOR = "vector"
"""The note that holds a sentence model's embedding of a genome."""


class Context:
    def __init__(self, task: Task[CodeSpec], ledger: Ledger, state: SearchState) -> None:
        self.task = task
        self.spec = task.spec
        self.ledger = ledger
        self.state = state
        self.evaluations = Evaluations(task)
        self.entries = entry_names(task, starting_program(task, self.spec.evolve))
        self.tests_resilience = bool(self.spec.pipeline and self.spec.pipeline.resilience)
        self.lessons = [strategy.lesson for strategy in task.heritage.strategies if strategy.lesson]
        self.error_signatures = [error.signature for error in task.heritage.errors]
        entropy = (lambda: int(self.generator().integers(2**53))) if self.spec.repeatable else fresh_entropy
        self.evolver = Evolver(state, self.spec.population, self.spec, ledger, score=self.spec.merit, entropy=entropy)
        self._programs: OrderedDict[int, Program] = OrderedDict()

    def generator(self) -> np.random.Generator:
        self.state.draws += 1
        return np.random.default_rng([self.spec.seed, 0, self.state.draws, self.state.mandate.nes_seed or 0])

    def seed(self, genome_id: int, repeat: int = 0) -> int:
        return int(np.random.SeedSequence([self.spec.seed, 1, genome_id, repeat]).generate_state(1)[0]) >> 1

    def program(self, genome_id: int) -> Program:
        program = self._programs.get(genome_id) or Program.from_files(self.ledger.genome(genome_id).files, self.entries)
        self.remember(genome_id, program)
        return program

    def remember(self, genome_id: int, program: Program) -> None:
        """Spares the living from being parsed again."""
        self._programs[genome_id] = program
        self._programs.move_to_end(genome_id)
        if len(self._programs) > 3 * self.spec.population.size + 32:
            self._programs.popitem(last=False)

    def mate(self, rng: np.random.Generator) -> Mating:
        if self.state.population.living:
            return self.evolver.mate(rng)
        return Mating(parents=[START], exploratory=bool(rng.integers(2)))  # The start failed, and so has all since.

    def propose(
        self, operator: str, parents: list[int], mating: Mating | None = None, **notes: Any
    ) -> tuple[GenomeDetail, Ticket]:
        """Opens the record of a new candidate, which the caller puts in the ledger."""
        self.state.pending += 1
        if mating:
            notes |= {name: True for name, holds in (("hot", mating.hot), ("side", mating.origin.side)) if holds}
        genome = GenomeDetail(
            id=self.ledger.new_genome_id(),
            generation=self.ledger.usage.generations + 1,
            parents=parents,
            operator=operator,
            notes=notes,
        )
        if not parents:
            return genome, Ticket(genome=genome.id, parent_merit=None)
        origin = mating.origin if mating else self.evolver.origin(parents[0])
        return genome, Ticket(genome=genome.id, parent_merit=self.merit(parents[0]), origin=origin)

    def member(self, genome: GenomeDetail, merit: float) -> Member:
        program, metrics = self.program(genome.id), genome.metrics
        timed = self.spec.benchmark and metrics.get("reference_seconds")
        return Member(
            id=genome.id,
            merit=merit,
            embedding=genome.notes.get(VECTOR) or pack(program.vector),
            length=program.length,
            complexity=program.complexity,
            perf=perf_from_regression(metrics["seconds"] / timed - 1) if timed else None,
            promise=metrics.get(RESILIENCE) if self.tests_resilience else None,
        )

    def merit(self, genome_id: int) -> float | None:
        for member in self.state.population.living:
            if member.id == genome_id:
                return member.merit
        score = self.ledger.genome(genome_id).score
        return None if score is None else self.spec.merit(score)

    def give_new_program(self, genome: GenomeDetail, program: Program) -> Outcome | None:
        """Returns the genome's outcome if this search has had the program before."""
        if (twin := self.ledger.find_fingerprint(program.fingerprint)) is not None:
            genome.files = program.files
            return Outcome(status="duplicate", reason=f"the same program as genome {twin}")
        self.give_program(genome, program)
        return None

    def give_program(self, genome: GenomeDetail, program: Program) -> None:
        genome.files = program.files
        program.shed_trees()
        self.ledger.put_genome(genome, program.fingerprint)
        self.remember(genome.id, program)
