"""The `llm` operator on a real daemon, against an endpoint that is scripted to misbehave."""

import itertools
import threading

import pytest

from evolutiond.programs.prompts import SPEED_HINTS
from tests.programs.tasks import PROGRAM, evaluator, rewrite
from tests.scripted_endpoint import ScriptedEndpoint, completion, error
from tests.support.daemon import Daemon, eventually


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ScriptedEndpoint() as endpoint:
        url = f'base_url = "{endpoint.base_url}"'
        config = f"""
            [llm]
            {url}
            concurrency = 1
            [llm.endpoints.wide]
            {url}
            concurrency = 8
            prompt_price = 1000
            completion_price = 1000
            parameters = {{ max_tokens = 100 }}
        """
        daemon = Daemon(tmp_path_factory.mktemp("llm"), config).start()
        yield daemon, endpoint
        daemon.close()


@pytest.fixture
def daemon(served):
    return served[0]


@pytest.fixture
def endpoint(served):
    served[1].requests.clear()
    return served[1]


def new_each_time(padding=""):
    numbers = itertools.count(2)
    return lambda request: completion(rewrite(f"x + {next(numbers)}{padding}"), usage=(len(request.prompt) // 4, 100))


def details(daemon, report):
    return [daemon.client.genome(report.id, genome.id) for genome in daemon.client.genomes(report.id)][1:]


def test_a_refused_edit_earns_one_repair_turn_and_all_can_be_read_back(daemon, endpoint, run):
    missing = "<<<<<<< SEARCH\nabsent\n=======\nx\n>>>>>>> REPLACE"
    endpoint.script(missing, "Sorry.", rewrite("x + 5"))
    report = run(daemon, operators="llm", budget={"llm_calls": 3})
    refused, repair, good = details(daemon, report)
    assert (refused.status, refused.notes["reply"], refused.reason[:8]) == ("invalid", missing, "no match")
    assert repair.notes["prompt"] == endpoint.requests[1].body["messages"]
    assert repair.notes["prompt"][-2]["content"] == missing
    assert refused.reason in repair.notes["prompt"][-1]["content"]
    assert good.notes["form"] != "repair"
    assert (report.evaluations, report.best_score, report.champion_id) == (1, 0, good.id)


def test_a_prompt_that_the_endpoint_declines_costs_one_candidate_and_earns_no_repair(daemon, endpoint, run):
    declined = error(400, "no", code="content_filter"), error(400, "The maximum context length is 8")
    endpoint.script(*declined, rewrite("x + 5"))
    report = run(daemon, operators="llm", budget={"llm_calls": 3})
    genomes = details(daemon, report)
    assert [genome.reason.split(":")[0] for genome in genomes[:2]] == ["filtered", "too large"]
    assert "repair" not in [genome.notes["form"] for genome in genomes]
    assert (report.state, report.best_score) == ("succeeded", 0)


def test_a_task_scored_by_speed_is_asked_for_speed_and_not_for_other_results(daemon, endpoint, run):
    endpoint.script("No.")
    keys = {"pipeline": {"benchmark": {"workload": ["true"]}}, "population": {"mutation_rate": 0}}
    run(daemon, operators="llm", budget={"llm_calls": 1}, **keys)
    assert any(hint in endpoint.requests[0].prompt for hint in SPEED_HINTS)


def test_a_crash_earns_a_repair_of_the_program_that_crashed(daemon, endpoint, run):
    endpoint.script(rewrite("x + five"), "<<<<<<< SEARCH\nfive\n=======\n5\n>>>>>>> REPLACE")
    report = run(daemon, operators="llm", budget={"evaluations": 1})
    daemon.client.resume(report.id, {"evaluations": 2})
    assert daemon.wait(report.id).best_score == 0
    crashed, repair = details(daemon, report)
    assert (crashed.status, repair.parents) == ("crashed", [crashed.id])
    assert "NameError: name 'five'" in endpoint.requests[1].prompt


def test_prompts_take_every_form_with_feedback_and_nothing_held_back(daemon, endpoint, run):
    endpoint.script(new_each_time(padding="  # long enough to edit" * 20))
    files = {
        "evaluator.py": evaluator("return {'combined_score': value, 'advice': 'aim higher'}"),
        "check.py": evaluator("return {'combined_score': 987654, 'advice': 'SECRET'}"),
    }
    rates = {"crossover_rate": 0.4, "mutation_rate": 0.5}
    keys = {"check": {"evaluator": "check.py"}, "population": rates, "budget": {"evaluations": 40}}
    genomes = details(daemon, run(daemon, files, operators="llm", **keys))
    assert {(g.notes["form"], len(g.parents)) for g in genomes} == {("edit", 1), ("rewrite", 1), ("crossover", 2)}
    for request in endpoint.requests:
        assert "aim higher" in request.prompt
        assert "SECRET" not in request.prompt
        assert "987654" not in request.prompt


def test_an_endpoint_that_repeats_itself_gets_new_prompts_and_is_then_left_alone(daemon, endpoint, run):
    endpoint.script(rewrite("x + 2"))
    report = run(daemon, operators="llm", budget={"evaluations": 1000})
    assert (report.state, report.evaluations) == ("succeeded", 1)
    assert "repeated itself" in report.stopped_by
    assert len({request.prompt for request in endpoint.requests}) == len(endpoint.requests) == 26
    assert [genome.status for genome in details(daemon, report)] == ["scored"] + ["duplicate"] * 25


def test_pathological_replies_are_outcomes_like_any_other(daemon, endpoint, run):
    endpoint.script(
        rewrite("-" * 99_999 + "x"), "y" * 3_000_000, "\ud800\0", completion(None), rewrite("1+" * 900 + "x")
    )
    report = run(daemon, operators="llm", budget={"llm_calls": 5}, population={"size": 5})
    assert report.state == "succeeded", report.error
    causes = [genome.reason.split(":")[0] for genome in details(daemon, report)[:4]]
    assert causes == ["syntax", "too large", "no edit", "empty"]


@pytest.mark.parametrize(("limit", "amount"), [("evaluations", 5), ("llm_calls", 5), ("llm_tokens", 2000), ("cost", 2)])
def test_budgets_count_calls_in_flight(daemon, endpoint, run, limit, amount):
    endpoint.script(new_each_time())
    report = run(daemon, operators="llm", endpoints="wide", budget={limit: amount})
    assert report.stopped_by == limit
    assert 0.6 * amount < getattr(report.usage, limit) <= amount
    assert report.usage.llm_calls == len(endpoint.requests)


def test_scarce_calls_are_spread_over_the_evaluations(daemon, endpoint, run):
    endpoint.script(new_each_time())
    report = run(daemon, budget={"evaluations": 100, "llm_calls": 8})
    assert report.usage.llm_calls >= 5
    assert report.evaluations > 50


def test_a_slow_endpoint_holds_up_no_other_operator_when_time_is_the_limit(daemon, endpoint, submit):
    answer = threading.Event()
    endpoint.script(lambda request: answer.wait() and rewrite("x + 5"))
    experiment = submit(daemon, budget={"seconds": 3600})
    try:
        assert daemon.until(experiment, lambda seen: seen.evaluations >= 40).usage.llm_calls == 0
    finally:
        daemon.client.cancel(experiment)
        answer.set()


def test_several_files_in_another_language(daemon, endpoint, run):
    endpoint.script("lib.sh\n```sh\nN=9\n```")
    files = {"main.sh": ". ./lib.sh\necho $N\n", "lib.sh": "N=1"}
    report = run(daemon, files, evolve=list(files), evaluator=["sh", "{program}"], budget={"evaluations": 1})
    assert (report.baseline_score, report.best_score) == (1, 9)
    assert daemon.client.champion(report.id).files == {**files, "lib.sh": "N=9"}


def test_a_prompt_too_long_for_the_model_is_not_sent_again_once_context_size_is_lowered(start_daemon, endpoint, run):
    endpoint.script(lambda request: error(400, "too long") if len(request.prompt) > 2500 else rewrite("x + 5"))
    config = f'[llm]\nbase_url = "{endpoint.base_url}"\n'
    daemon = start_daemon(config)
    files = {"evaluator.py": evaluator("return {'combined_score': value, 'advice': 'more ' * 700}")}
    failed = run(daemon, files, operators="llm", budget={"evaluations": 1})
    assert "too long" in failed.error
    daemon.stop()
    daemon.config.write_text(f"{config}context_size = 800\n")
    daemon.start().client.resume(failed.id)
    resumed = daemon.wait(failed.id)
    assert (resumed.state, resumed.best_score, resumed.usage.llm_calls) == ("succeeded", 7, 1)


def test_a_reply_is_stored_before_its_evaluation_and_never_paid_for_twice(daemon, endpoint, submit):
    endpoint.script(rewrite("x + 5"))
    files = {"evaluator.py": evaluator("while value == 7: pass\nreturn 0")}
    experiment = submit(daemon, files, operators="llm", timeout_seconds=2, budget={"evaluations": 1})
    eventually(lambda: daemon.client.experiment(experiment).usage.llm_calls)
    assert daemon.client.genome(experiment, 1).files == {"program.py": PROGRAM.replace("1.0", "5")}
    daemon.kill()
    assert daemon.start().wait(experiment).evaluations == 1
    assert (daemon.client.genome(experiment, 1).status, len(endpoint.requests)) == ("timeout", 1)


def test_calls_go_to_the_endpoint_that_earns_them_and_not_to_the_one_with_room(daemon, endpoint, run):
    numbers = itertools.count(2)
    # Only `wide`, which is dear and has eight times the room, sends max_tokens.
    endpoint.script(
        lambda request: completion(rewrite(f"{'-' if 'max_tokens' in request.body else ''}{next(numbers) + 3}"))
    )
    files = {"evaluator.py": evaluator("return value")}
    report = run(daemon, files, operators="llm", endpoints=["default", "wide"], budget={"llm_calls": 40})
    cheap, dear = (report.endpoint_results[name] for name in ("default", "wide"))
    assert cheap["attempts"] + dear["attempts"] == 40
    assert cheap["attempts"] > 2 * dear["attempts"] > 0
    assert (cheap["cost"], dear["cost"]) == (0, pytest.approx(report.usage.cost))
    assert cheap["improvements"] > dear["improvements"]


def test_a_model_that_copies_its_relatives_is_mostly_shown_one_program(daemon, endpoint, run):
    fresh = new_each_time()
    endpoint.script(lambda request: rewrite("x + 2") if "Its score is" in request.prompt else fresh(request))
    genomes = details(daemon, run(daemon, operators="llm", budget={"llm_calls": 30}))
    plain = [genome for genome in genomes if genome.notes["plain"]]
    assert 15 < len(plain) < 28
    assert all(len(genome.parents) == 1 for genome in plain)
    assert all(genome.notes["prompt"][1]["content"].count("```") == 2 for genome in plain)


def test_a_judges_short_reply_does_not_set_what_a_program_is_expected_to_cost(start_daemon, endpoint, run):
    numbers = itertools.count(2)

    def after_the_judge(request):
        eventually(lambda: next(daemon.client.experiments()).usage.llm_calls)
        return completion(rewrite(f"x + {next(numbers)}"), usage=(100, 3000))

    endpoint.script(after_the_judge)
    with ScriptedEndpoint('{"reason": "Fine.", "grade": 5}') as judge:
        config = f'[llm]\nbase_url = "{endpoint.base_url}"\nconcurrency = 8\n'
        daemon = start_daemon(f'{config}[llm.endpoints.judge]\nbase_url = "{judge.base_url}"\n')
        report = run(daemon, budget={"llm_tokens": 10_000, "evaluations": 200})
    assert judge.requests
    assert 6000 < report.usage.llm_tokens <= 10_000
