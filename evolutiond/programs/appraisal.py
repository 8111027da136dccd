"""What is found out beside the search, which never waits for it: the judge's word, proofs, and a challenge."""

from collections import Counter

from evolutiond.core.jobs import Job
from evolutiond.core.judging import JUDGE
from evolutiond.core.records import GenomeDetail, Json
from evolutiond.evolution.evolver import Rating
from evolutiond.programs.context import START, Context
from evolutiond.programs.judge import Judge
from evolutiond.programs.llm_mutator import CHALLENGE_CALL, LlmMutator
from evolutiond.programs.proofs import may_earn_proof, proof_job
from evolutiond.programs.radical import proved_change
from evolutiond.programs.state import Spending, Ticket
from evolutiond.programs.tally import as_idea


class Appraisal:
    def __init__(self, context: Context, llm: LlmMutator) -> None:
        self._context, self._llm = context, llm
        self._state = context.state.appraisal
        self._judge = Judge(context.task, context.ledger.usage)

    def note(self, genome: GenomeDetail, ticket: Ticket, merit: float) -> None:
        """Takes a scored candidate. A judge's call is too dear for most of what the local operators make."""
        context, state, parent_merit = self._context, self._state, ticket.parent_merit
        worth_a_call = genome.operator == "llm" or parent_merit is None or merit > parent_merit
        if self._judge.available and worth_a_call and not context.tests_resilience:
            state.to_judge = [*state.to_judge, genome.id][-context.spec.population.size :]
        no_worse = parent_merit is not None and merit >= parent_merit
        earns = no_worse and may_earn_proof(genome.operator, context.program(genome.id), context.program(START))
        if context.spec.open_endedness.enabled and earns and not genome.fitness_terms["radical"]:
            state.to_prove = [*state.to_prove, genome.id][-context.spec.population.size :]

    def call(self, free: Counter[str]) -> Job | None:
        return self._challenge(free) or self._judging(free)

    def tell(self, memo: Json, result: Json) -> None:
        context = self._context
        if "challenge" in memo:
            context.evolver.set_challenge(self._llm.receive_challenge(result))
        elif "judged" in memo:
            del context.state.llm.in_flight[_call_key(memo["judged"])]
            if (promise := self._judge.receive(result)) is not None:
                self._record(memo["judged"], context.evolver.judge(memo["judged"], promise), promise=promise)
        else:
            self._state.proving = False
            if result["proved"]:
                genome_id, leader = memo["proved"], context.state.title.leader
                idea = as_idea(proved_change(context.program(memo["parent"]), context.program(genome_id)))
                self._record(genome_id, context.evolver.prove_radical(genome_id, idea), proof=result["detail"])
                if leader and leader.id == genome_id:
                    context.evolver.crowned(genome_id)

    def _challenge(self, free: Counter[str]) -> Job | None:
        state = self._context.state
        if state.side is None or state.side.challenge or CHALLENGE_CALL in state.llm.in_flight:
            return None
        if self._llm.endpoints and free[f"llm:{self._llm.next_endpoint()}"] <= 0:
            return None
        if (job := self._llm.ask_challenge()) is None:
            self._context.evolver.set_challenge(None)
        return job

    def _judging(self, free: Counter[str]) -> Job | None:
        context, in_flight = self._context, self._context.state.llm.in_flight
        while self._state.to_judge and free[f"llm:{JUDGE}"] > 0:
            for member in context.evolver.habitat.copies(self._state.to_judge.pop())[:1]:
                program, score = context.program(member.id), context.spec.merit(member.merit)
                if job := self._judge.job(program, score, {"judged": member.id}, in_flight.values()):
                    in_flight[_call_key(member.id)] = Spending(**job.payload.get("reserved", {}))
                    return job
        return None

    def proof(self, free: Counter[str]) -> Job | None:
        """One at a time, so that proofs cannot crowd out evaluations. They spend no budget."""
        context, state = self._context, self._state
        while state.to_prove and not state.proving and free["cpu"] > 0:
            if birth := context.evolver.habitat.lineage.births.get(state.to_prove.pop()):
                memo = {"proved": birth.id, "parent": birth.parents[0]}
                if job := proof_job(context.program(birth.parents[0]), context.program(birth.id), memo):
                    state.proving = True
                    return job
        return None

    def _record(self, genome_id: int, rating: Rating | None, **notes: object) -> None:
        genome = self._context.ledger.genome(genome_id)
        genome.notes = {**genome.notes, **notes}
        if rating:
            genome.fitness, genome.fitness_terms = rating
        self._context.ledger.put_genome(genome)


def _call_key(genome_id: int) -> int:
    """Among the calls in flight, apart from the mutator's and the challenge's."""
    return CHALLENGE_CALL - 1 - genome_id
