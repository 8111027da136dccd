"""Takes each candidate's outcome into the record, the population and the operators' yields."""

from collections import Counter

from evolutiond.core.records import Generation, GenomeDetail
from evolutiond.evolution import bandit
from evolutiond.evolution.evolver import Summary
from evolutiond.evolution.open_ended import Idea
from evolutiond.evolution.shares import shares
from evolutiond.evolution.vectors import pack
from evolutiond.programs.context import Context
from evolutiond.programs.outcome import Outcome
from evolutiond.programs.radical import Change, radical_change
from evolutiond.programs.report import yields
from evolutiond.programs.state import Ticket
from evolutiond.programs.title import record_outcome

OPENING_CANDIDATES = 20
_DEFECTS_KEPT = 3


def count_outcome(context: Context, genome: GenomeDetail, ticket: Ticket, outcome: Outcome) -> float | None:
    """Returns the candidate's merit, if it has one."""
    state, population = context.state, context.state.population
    state.pending -= 1
    merit = None if outcome.score is None else context.spec.merit(outcome.score)
    improved = merit is not None and (ticket.parent_merit is None or merit > ticket.parent_merit)
    if (endpoint := genome.notes.get("endpoint")) in state.llm.arms:
        cost = genome.notes.get("cost", 0.0)
        bandit.reward(state.llm.arms, endpoint, improved=improved, cost=cost, seconds=ticket.seconds)
    if genome.operator in state.yields:  # Strategies and stones come of no operator.
        state.yields[genome.operator].add(
            1.0 if context.spec.repeatable else ticket.seconds,
            beat_parent=improved,
            beat_all=merit is not None and all(merit > member.merit for member in population.living),
        )
    record_outcome(genome, outcome)
    genome.generation = context.ledger.usage.generations + 1
    if merit is None:
        context.evolver.fail(genome.id, genome.parents, ticket.origin)
        _count_failure(context, outcome)
    else:
        genome.fitness, genome.fitness_terms = context.evolver.offer(
            context.member(genome, merit),
            genome.parents,
            ticket.origin,
            _idea(context, genome),
            stone=genome.operator == "stone",
        )
        state.opening_failures = None
    context.ledger.put_genome(genome)
    if summary := context.evolver.close_if_full(context.generator):
        _record_generation(context, summary)
    return merit


def as_idea(change: Change) -> Idea:
    return Idea(reason=", ".join(change.reasons), embedding=pack(change.vector))


def _idea(context: Context, genome: GenomeDetail) -> Idea | None:
    if not context.spec.open_endedness.enabled:
        return None
    change = radical_change([context.program(parent) for parent in genome.parents], context.program(genome.id))
    return as_idea(change) if change else None


def _count_failure(context: Context, outcome: Outcome) -> None:
    state = context.state
    if outcome.status == "duplicate":
        return
    state.failures += 1
    state.defects = [*(defect for defect in state.defects if defect != outcome.cause), outcome.cause][-_DEFECTS_KEPT:]
    if state.opening_failures is None:
        return
    state.opening_failures.append(outcome.cause)
    if len(state.opening_failures) == OPENING_CANDIDATES:
        [(cause, count)] = Counter(state.opening_failures).most_common(1)
        context.ledger.pause(f"The first {OPENING_CANDIDATES} candidates all failed, {count} of them with: {cause}")
        state.opening_failures = None


def _record_generation(context: Context, summary: Summary) -> None:
    state, usage, score = context.state, context.ledger.usage, context.spec.merit
    context.ledger.add_generation(
        Generation(
            generation=usage.generations + 1,
            seconds=usage.seconds - state.generation_began,
            best_score=None if summary.best_merit is None else score(summary.best_merit),
            mean_score=None if summary.mean_merit is None else score(summary.mean_merit),
            diversity=summary.diversity,
            metrics=summary.metrics | {f"share_{name}": share for name, share in shares(state.yields).items()},
        )
    )
    context.ledger.update_report(yields(context))
    state.generation_began = usage.seconds
