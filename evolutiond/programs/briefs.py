"""Gathers from a search what the next prompt has to say."""

from evolutiond.core.records import GenomeDetail
from evolutiond.evolution.member import Mating
from evolutiond.programs import prompts
from evolutiond.programs.context import Context
from evolutiond.programs.pipeline.spec import SPEEDUP
from evolutiond.programs.program import Program
from evolutiond.programs.prompts import Brief

_REPEATS_BEFORE_PUSHING = 2


def for_mating(context: Context, mating: Mating, *, plain: bool) -> Brief:
    record, parent = with_program(context, mating.parents[0])
    pushed = context.state.llm.repeats_in_a_row >= _REPEATS_BEFORE_PUSHING
    exploratory = mating.exploratory or mating.hot or bool(mating.challenge) or pushed
    refining = prompts.SPEED_HINTS if context.spec.score_key == SPEEDUP else prompts.REFINING_HINTS
    hints: tuple[str, ...] = prompts.EXPLORATORY_HINTS if exploratory else refining
    hints = prompts.RADICAL_HINTS if mating.hot or pushed else hints
    number = context.ledger.usage.llm_calls + len(context.state.llm.in_flight) + 1
    form, hint = prompts.form_for(parent, exploratory), hints[number % len(hints)]
    brief = Brief(form, parent, hint, record, number=number, plain=plain)
    brief.challenge, brief.lessons = mating.challenge or "", context.lessons
    if plain:
        return brief
    if len(mating.parents) > 1:
        brief.form, brief.mate = "crossover", with_program(context, mating.parents[1])
    others = [member.id for member in context.state.population.ranked() if member.id not in mating.parents][:20]
    farthest = sorted(others[1:], key=lambda other: float(context.program(other).vector @ parent.vector))
    brief.relatives = [with_program(context, other) for other in others[:1] + farthest[:1]]
    brief.telemetry, brief.known_errors = telemetry(context), context.error_signatures
    return brief


def for_repair(context: Context, failed_id: int, *, plain: bool) -> tuple[Brief, list[int]]:
    """A refused reply is answered about its parent, and a program that failed is itself the one to mend."""
    failed = context.ledger.genome(failed_id)
    record, program = with_program(context, failed.id if failed.files else failed.parents[0])
    # A model that is shown a reply with nothing in it to mend writes it again.
    hopeless = (failed.reason or "").startswith(("truncated", "too large", "no edit"))
    reply = "" if failed.files or hopeless else failed.notes.get("reply", "").strip()
    brief = Brief("repair", program, record=record, failure=failed.reason or "", failed_reply=reply, plain=plain)
    return brief, [record.id]


def with_program(context: Context, genome_id: int) -> tuple[GenomeDetail, Program]:
    return context.ledger.genome(genome_id), context.program(genome_id)


def telemetry(context: Context) -> str:
    lines = [
        f"{name} changes beat their parent {each.improvements} times in {each.attempts}."
        for name, each in context.state.yields.items()
        if each.attempts
    ] + [f"A recent defect to avoid: {defect}" for defect in context.state.defects]
    return "\n".join(["In the search so far:", *lines]) if lines else ""
