"""The `llm` operator. A call is a job of its own, so its reply is stored before the child is evaluated."""

import zlib
from dataclasses import asdict

from evolutiond.core.errors import TaskError
from evolutiond.core.jobs import Job, Reply, Worker
from evolutiond.core.records import GenomeDetail, Json
from evolutiond.evolution import bandit
from evolutiond.programs import briefs, challenge_prompt, prompts
from evolutiond.programs.context import Context
from evolutiond.programs.edits import apply_edits
from evolutiond.programs.outcome import Outcome, storable
from evolutiond.programs.program import Program
from evolutiond.programs.replies import DECLINED, MAX_REPLY_CHARACTERS, answer_lines, find_edits, find_listings
from evolutiond.programs.rewrites import apply_bare_code, apply_listings
from evolutiond.programs.source import Refusal
from evolutiond.programs.state import Spending, Ticket

MAX_REPEATS_IN_A_ROW = 25
MAX_REFUSALS_IN_A_ROW = 50
_WASTE_STEP = 0.3
_MOST_PLAIN = 0.85
"""Some prompts stay full, to find out when the model can use them again."""
_STORED_REPLY_CHARACTERS = 100_000
_HEAT_UNDER_NES = 1.5
CHALLENGE_CALL = -1
"""Stands for the genome, among the calls in flight."""


class OverBudget(Exception):
    """The next call could pass the limit that this names."""


def call_endpoint(payload: Json, worker: Worker) -> Json:
    """Returns nothing for a prompt that was stored before the operator lowered `context_size`.

    The endpoint has most likely refused it, and sending it again would fail the experiment at every resume.
    """
    if worker.settings.llm.available()[payload["endpoint"]].context_size < payload["context_size"]:
        return {}
    reply = worker.chat(payload["endpoint"], payload["messages"], seed=payload["seed"], heat=payload.get("heat", 1.0))
    return {**asdict(reply), "content": storable(reply.content[: MAX_REPLY_CHARACTERS + 1])}


def read_reply(parent: Program, content: str | None, finish_reason: str) -> Program:
    """The child that a reply describes. Raises `Refusal`."""
    lines = answer_lines(content, finish_reason)
    # Some models repeat the prompt, and with it the sample edit.
    if edits := [edit for edit in find_edits(lines, parent.sources) if edit.search != [prompts.PLACEHOLDER]]:
        return apply_edits(parent, edits)
    if listings := find_listings(lines, parent.sources):
        return apply_listings(parent, listings)
    return apply_bare_code(parent, lines)


class LlmMutator:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._state = context.state.llm
        names = context.spec.endpoints or [] if "llm" in (context.spec.operators or ()) else []
        available = context.task.settings.llm.available()
        if missing := [name for name in names if name not in available]:
            raise TaskError(f"the endpoint {missing[0]!r} is no longer in the daemon's configuration")
        self.endpoints = {name: available[name] for name in names}
        self._state.arms = {name: self._state.arms.get(name, bandit.Arm()) for name in names}

    @property
    def given_up(self) -> str | None:
        if self._state.repeats_in_a_row >= MAX_REPEATS_IN_A_ROW:
            return f"the endpoint repeated itself {MAX_REPEATS_IN_A_ROW} times in a row"
        if self._state.refusals_in_a_row >= MAX_REFUSALS_IN_A_ROW:
            return f"{MAX_REFUSALS_IN_A_ROW} replies in a row were refused"
        return None

    @property
    def calls_left(self) -> int | None:
        limit = self._context.spec.budget.llm_calls
        return None if limit is None else limit - self._context.ledger.usage.llm_calls - len(self._state.in_flight)

    def next_endpoint(self) -> str:
        """The choice stands until it is used. Taking whichever has room would spend by concurrency, not by worth."""
        state = self._state
        if len(state.arms) == 1:
            return next(iter(state.arms))
        if state.next_endpoint is None or state.next_endpoint not in state.arms:
            state.next_endpoint = bandit.choose(state.arms, self._context.generator())
        return state.next_endpoint

    def ask(self) -> Job | tuple[GenomeDetail, Ticket, Outcome]:
        """A call, for a repair if one is due; or at once the failure of a parent that fits no prompt."""
        context, state = self._context, self._state
        rng = context.generator()
        name, state.next_endpoint = self.next_endpoint(), None
        mating = None if state.to_repair else context.mate(rng)
        # The more full prompts an endpoint wastes, the fewer it gets.
        plain = rng.random() < min(2 * state.wasted.get(name, 0.0) - _WASTE_STEP, _MOST_PLAIN)
        if mating:
            brief, parents = briefs.for_mating(context, mating, plain=plain), mating.parents
        else:
            brief, parents = briefs.for_repair(context, state.to_repair[0], plain=plain)
        if advice := context.state.advice:
            brief.advice = advice.text
        notes: Json = {"form": brief.form, "endpoint": name, "plain": plain}
        try:
            prompt = prompts.write(context.spec, brief, self.endpoints[name].context_size)
        except Refusal as refusal:
            del state.to_repair[:1]
            state.refusals_in_a_row += 1
            return *context.propose("llm", parents, mating, **notes), Outcome(status="invalid", reason=str(refusal))
        reserved = self._reserve(name, prompt.tokens, brief.parent.length)
        if advice and prompt.has_advice:
            notes["hint"] = advice.id
        if state.to_repair:
            notes["repairs"] = state.to_repair.pop(0)
        elif not prompt.has_mate:
            parents = parents[:1]
            notes["form"] = prompts.form_for(brief.parent, exploratory=True) if brief.mate else brief.form
        genome, ticket = context.propose("llm", parents, mating, **notes, prompt=prompt.messages)
        context.ledger.put_genome(genome)
        state.in_flight[genome.id] = reserved
        heat = _HEAT_UNDER_NES if mating and mating.hot else 1.0
        return self._job(name, prompt, context.seed(genome.id), heat, {"reply": ticket.model_dump()})

    def ask_challenge(self) -> Job | None:
        """A call that has the LLM write a grand challenge, unless it has no endpoint or the budget has no room."""
        context, state = self._context, self._state
        if not self.endpoints or self.given_up or CHALLENGE_CALL in state.in_flight:
            return None
        name = self.next_endpoint()
        best = [briefs.with_program(context, member.id) for member in context.state.population.ranked()[:3]]
        context_size = self.endpoints[name].context_size
        prompt = challenge_prompt.write(context.spec, best, briefs.telemetry(context), context.lessons, context_size)
        if prompt is None or (self.calls_left is not None and self.calls_left <= 0):
            return None
        try:
            reserved = self._reserve(name, prompt.tokens, challenge_prompt.MAX_CHALLENGE_CHARACTERS)
        except OverBudget:
            return None
        state.in_flight[CHALLENGE_CALL] = reserved
        return self._job(name, prompt, int(context.generator().integers(2**31)), 1.0, {"challenge": True})

    def receive_challenge(self, result: Json) -> str | None:
        reply = self._settle(CHALLENGE_CALL, result)
        return challenge_prompt.read(reply) if reply else None

    def receive(self, genome: GenomeDetail, result: Json) -> Outcome | None:
        """Gives the genome its program. Returns its outcome instead if there is nothing to evaluate."""
        outcome = self._read(genome, result)
        if not genome.notes.get("plain"):
            name, wasted = genome.notes["endpoint"], self._state.wasted
            wasted[name] = (1 - _WASTE_STEP) * wasted.get(name, 0.0) + _WASTE_STEP * (outcome is not None)
        return outcome

    def _read(self, genome: GenomeDetail, result: Json) -> Outcome | None:
        context, state = self._context, self._state
        if (reply := self._settle(genome.id, result)) is None:
            return Outcome(status="invalid", reason="too large: the prompt was written for a larger context_size")
        state.longest_reply_tokens = max(state.longest_reply_tokens, reply.completion_tokens)
        about = asdict(reply)
        genome.notes = {**genome.notes, "reply": about.pop("content")[:_STORED_REPLY_CHARACTERS], **about}
        checksum, last_checksum = zlib.crc32(reply.content.encode()), state.last_reply_checksum
        state.last_reply_checksum = checksum
        try:
            child = read_reply(context.program(genome.parents[0]), reply.content, reply.finish_reason)
        except Refusal as refusal:
            state.refusals_in_a_row += 1
            state.repeats_in_a_row += checksum == last_checksum and reply.finish_reason.lower() not in DECLINED
            self.earn_repair(genome)
            return Outcome(status="invalid", reason=str(refusal))
        if duplicate := context.give_new_program(genome, child):
            state.repeats_in_a_row += 1
            return duplicate
        state.repeats_in_a_row = state.refusals_in_a_row = 0
        return None

    def earn_repair(self, genome: GenomeDetail) -> None:
        declined = genome.notes.get("finish_reason", "").lower() in DECLINED
        if genome.operator == "llm" and genome.notes["form"] != "repair" and not (declined or self.given_up):
            self._state.to_repair.append(genome.id)

    def _job(self, name: str, prompt: prompts.Prompt, seed: int, heat: float, memo: Json) -> Job:
        size = self.endpoints[name].context_size
        payload = {"endpoint": name, "messages": prompt.messages, "seed": seed, "heat": heat, "context_size": size}
        return Job(f"llm:{name}", f"{__name__}:call_endpoint", payload, memo)

    def _settle(self, call: int, result: Json) -> Reply | None:
        """Replaces what was reserved for a call by what it came to."""
        state, usage = self._state, self._context.ledger.usage
        del state.in_flight[call]
        if not result:
            return None
        reply = Reply(**result)
        usage.llm_calls += 1
        usage.llm_tokens += reply.prompt_tokens + reply.completion_tokens
        usage.cost += reply.cost
        return reply

    def _reserve(self, name: str, prompt_tokens: int, reply_characters: int) -> Spending:
        """A reply is taken to be as long as the endpoint's limit, or without one as the longest so far."""
        endpoint, budget, usage = self.endpoints[name], self._context.spec.budget, self._context.ledger.usage
        reply_tokens = endpoint.reply_limit or max(self._state.longest_reply_tokens, reply_characters // 3)
        reserved = Spending(tokens=prompt_tokens + reply_tokens, cost=endpoint.price(prompt_tokens, reply_tokens))
        out = [reserved, *self._state.in_flight.values()]
        # Until a reply with a program has shown how long they are, a limit is spent one call at a time.
        blind = len(out) > 1 and not endpoint.reply_limit and not self._state.longest_reply_tokens
        if budget.llm_tokens and (blind or usage.llm_tokens + sum(call.tokens for call in out) > budget.llm_tokens):
            raise OverBudget("llm_tokens")
        if budget.cost and (blind or usage.cost + sum(call.cost for call in out) > budget.cost):
            raise OverBudget("cost")
        return reserved
