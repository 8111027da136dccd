"""Who is champion: the starting program's score, repeats of challengers, and the leader's final."""

from evolutiond.core.heritage import STATUS
from evolutiond.core.jobs import Job
from evolutiond.core.modules import OVERFITTED
from evolutiond.core.records import GenomeDetail
from evolutiond.evolution.contest import Entrant, next_step
from evolutiond.programs.context import START, Context
from evolutiond.programs.final import champion, held_back_gain, next_to_play, objection
from evolutiond.programs.outcome import Outcome
from evolutiond.programs.report import mean_notice, write_report
from evolutiond.programs.state import Final

_FIRST_REMATCH = 1000
"""Past the number of any repeat, so that a rematch has seeds of its own."""


def record_outcome(genome: GenomeDetail, outcome: Outcome) -> None:
    genome.status, genome.score, genome.reason = outcome.status, outcome.score, outcome.reason
    genome.metrics = outcome.metrics
    if outcome.feedback:
        genome.notes = {**genome.notes, "feedback": outcome.feedback}


class Title:
    """Has one job out at a time, beside the search."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._state = context.state.title

    def challenge(self, genome_id: int, merit: float) -> None:
        entrant, challengers = Entrant(id=genome_id, first=merit), self._state.challengers
        if entrant.threatens(self._state.leader):
            challengers.append(entrant)
            challengers[1:] = sorted(challengers[1:], key=lambda each: -each.first)[
                : self._context.spec.population.size
            ]

    def ask(self) -> list[Job]:
        state = self._state
        if state.busy:
            return []
        if not self._context.state.started:
            status = self._context.ledger.genome(START).status
            accepted = status == "scored" or (status != "pending" and self._context.spec.allow_failing_start)
            return self._job("check" if accepted else "start", START)
        while state.challengers:
            challenger = state.challengers[0]
            step = next_step(challenger, state.leader, self._context.spec.repeats, noisy=state.noisy)
            if step == "won":
                state.leader, state.final = challenger, None
                state.crowned_in_generation = self._context.ledger.usage.generations + 1
                self._context.evolver.crowned(challenger.id)
                self._crown()
            elif step != "lost":
                entrant = state.leader if step == "repeat champion" and state.leader else challenger
                return self._job("repeat", entrant.id, 1 + len(entrant.repeats) + entrant.failed_repeats)
            state.challengers.pop(0)
        return []

    def ask_final(self) -> list[Job]:
        """Only the last leader has a final, and stays the leader whatever comes of it, so none steers the search."""
        spec, state = self._context.spec, self._state
        if state.leader is None or state.leader.id == START:
            return []
        state.final = final = state.final or Final(entrant=state.leader)
        if state.noisy and state.baseline is not None and (player := next_to_play(final, spec.repeats)) is not None:
            return self._job("rematch", player, _FIRST_REMATCH + min(len(final.own), len(final.start)))
        if spec.check and final.check is None:
            return self._job("check", state.leader.id)
        final.objection = objection(self._context, final)
        if final.check and (final.check.score is None or (held_back_gain(self._context, final.check) or 0) < 0):
            self._context.ledger.put_entry(STATUS, OVERFITTED, {"genome": state.leader.id})
        else:
            self._context.ledger.drop_entry(STATUS, OVERFITTED)
        if final.objection is None:
            state.upheld = final
            return []
        if state.upheld and state.upheld.entrant.id == state.leader.id:  # Before its scores were seen to vary.
            state.upheld = None
        self._crown()
        return []

    def tell(self, purpose: str, genome_id: int, outcome: Outcome) -> None:
        state = self._state
        state.busy = False
        if not self._context.state.started:
            self._tell_opening(purpose, outcome)
        elif purpose == "repeat":
            self._tell_repeat(genome_id, outcome)
        elif state.final and purpose == "check":
            state.final.check = outcome
        elif state.final:
            merits = state.final.start if genome_id == START else state.final.own
            merits.append(None if outcome.score is None else self._context.spec.merit(outcome.score))

    def _job(self, purpose: str, genome_id: int, repeat: int = 0) -> list[Job]:
        context = self._context
        self._state.busy = True
        check = context.spec.check if purpose == "check" else None
        if purpose in ("start", "check"):
            whom = "the starting program" if genome_id == START else "the champion"
            context.ledger.add_event(
                "stage", {"stage": f"checking {whom} on held-back data" if check else f"scoring {whom}"}
            )
        # Both checks get the same draws, and so do both sides of a rematch.
        seed = context.seed(genome_id if purpose == "repeat" else START, repeat)
        tested = purpose == "rematch" or (purpose == "repeat" and genome_id == START)
        memo = {"title": purpose, "genome": genome_id}
        files = context.program(genome_id).files
        return [context.evaluations.job(files, seed, memo, check=check, again=repeat > 0, tested=tested)]

    def _tell_opening(self, purpose: str, outcome: Outcome) -> None:
        context = self._context
        if purpose == "start":
            self._tell_start(outcome)
        else:
            self._state.start_check = outcome
        if outcome.score is None and not context.spec.allow_failing_start:
            where = "the held-back check" if purpose == "check" else "its evaluation"
            output = f"\nIts output ends:\n{outcome.feedback['output']}" if "output" in outcome.feedback else ""
            context.ledger.fail(f"The starting program failed {where} ({outcome.status}):\n{outcome.reason}{output}")
        elif purpose == "check" or not context.spec.check:
            context.state.started, context.state.generation_began = True, context.ledger.usage.seconds
            stage = f"searching with {', '.join(context.spec.operators or ())}"
            context.ledger.add_event("stage", {"stage": ". ".join(filter(None, [stage, mean_notice(context)]))})

    def _tell_start(self, outcome: Outcome) -> None:
        context = self._context
        genome = context.ledger.genome(START)
        genome.notes = {key: note for key, note in genome.notes.items() if key != "feedback"}  # Of a failed attempt.
        record_outcome(genome, outcome)
        if outcome.score is not None:
            merit = context.spec.merit(outcome.score)
            # With no length it wins every tie. A shorter equal has mostly lost a variable that was worth having.
            member = context.member(genome, merit).model_copy(update={"length": 0})
            genome.fitness, genome.fitness_terms = context.evolver.found(member)
            self._state.leader = Entrant(id=START, first=merit)
            self._crown()
        context.ledger.put_genome(genome)

    def _tell_repeat(self, genome_id: int, outcome: Outcome) -> None:
        context, state = self._context, self._state
        entrant = state.leader if state.leader and state.leader.id == genome_id else state.challengers[0]
        genome = context.ledger.genome(genome_id)
        if outcome.score is not None:
            entrant.repeats.append(context.spec.merit(outcome.score))
            state.noisy |= entrant.varies
            genome.score = context.spec.merit(entrant.merit)
            scores = [context.spec.merit(merit) for merit in (entrant.first, *entrant.repeats)]
            genome.notes = {**genome.notes, "scores": scores}
            context.evolver.rescore(genome_id, entrant.merit)
            if entrant is state.leader:
                self._crown()
        else:
            entrant.failed_repeats += 1
            if entrant is not state.leader:
                record_outcome(genome, outcome)
                genome.reason, genome.fitness = f"when scored again: {outcome.reason}", None
                context.evolver.rescore(genome_id, None)
        context.ledger.put_genome(genome)

    def _crown(self) -> None:
        context, state = self._context, self._state
        if state.leader and state.leader.id == START:
            state.baseline = context.spec.merit(state.leader.merit)
        if crowned := champion(context):
            context.ledger.crown(crowned.id, crowned.score, state.baseline)
        write_report(context)
