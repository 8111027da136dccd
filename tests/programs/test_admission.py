import re

import pytest

from evolutiond.core.errors import TaskError
from evolutiond.core.kind import Task
from evolutiond.core.settings import Settings
from evolutiond.programs.kind import KIND
from evolutiond.store.blobs import BlobStore
from tests.programs.tasks import EVALUATOR, PROGRAM

LLM = {"llm": {"base_url": "http://127.0.0.1/never-called"}}


@pytest.fixture
def admit(tmp_path):
    blobs = BlobStore(tmp_path)

    def call(files=None, settings=None, **keys):
        files = {"program.py": PROGRAM, "evaluator.py": EVALUATOR, **(files or {})}
        stored = {path: blobs.put(text if isinstance(text, bytes) else text.encode()) for path, text in files.items()}
        spec = KIND.spec(**{"name": "t", "kind": "code", "goal": "Win.", "evolve": "program.py", **keys})
        return KIND.admit(Task(spec, stored, blobs, Settings(**settings or {})))

    return call


def test_defaults_are_resolved_and_admitting_again_changes_nothing(admit):
    settings = {"population": {"size": 7, "mutation_rate": 0.9}}
    spec = admit(settings=settings, evolve=[".\\Program.py"], population={"size": 4}, budget={"target": 0})
    assert (spec.evolve, spec.operators, spec.budget.evaluations) == (["program.py"], ["structural", "constants"], 500)
    assert (spec.population.size, spec.population.mutation_rate) == (4, 0.9)
    assert admit(**spec.model_dump()).model_dump() == spec.model_dump()


def test_an_endpoint_adds_the_llm_and_makes_a_limit_on_calls_finite(admit):
    spec = admit(settings=LLM, budget={"llm_calls": 9})
    assert (spec.operators[0], spec.endpoints, spec.budget.evaluations) == ("llm", ["default"], None)
    assert admit(budget={"llm_calls": 9}).budget.evaluations == 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"evolve": "progam.py"}, "no file 'progam.py'; did you mean 'program.py'?"),
        ({"evolve": "../program.py"}, "no file"),
        ({"evolve": "evaluator.py"}, "may not score itself"),
        ({"evaluator": "sh score.sh"}, "command as a list"),
        ({"files": {"program.py": b"\xff\xfex"}}, "not UTF-8"),
        ({"files": {"program.py": "#" * 600_000}}, "larger than 500,000"),
        ({"files": {"program.py": "def f(:\n"}}, "program.py, line 1"),
        ({"files": {"program.py": "x = 1\n# EVOLVE-BLOCK-START\n"}}, "line 2 has no EVOLVE-BLOCK-END"),
        ({"files": {"a.c": "int x;"}, "evolve": "a.c"}, "set llm.base_url"),
        ({"files": {"a.c": "int x;"}, "evolve": "a.c", "operators": "structural"}, "needs a Python file"),
        ({"files": {"program.py": "a = b\n"}, "operators": "constants"}, "needs a number"),
        ({"operators": "llm"}, "set llm.base_url"),
        ({"settings": LLM, "endpoints": "http://127.0.0.1/v1"}, "URLs belong in the daemon's configuration"),
        ({"settings": LLM, "goal": " "}, "goal: the `llm` operator needs one"),
        ({"settings": LLM, "budget": {"cost": 1}}, "needs a prompt_price"),
        ({"settings": {"llm": {**LLM["llm"], "context_size": 50}}}, "does not fit the context_size of 50"),
        ({"check": {"evaluator": "evaluator.py"}}, "evaluator.py cannot be held back"),
        ({"check": {"evaluator": ["true"], "files": ["secret"]}}, "check.files: the task has no file 'secret'"),
    ],
)
def test_a_refusal_names_the_cause(admit, arguments, message):
    with pytest.raises(TaskError, match=re.escape(message)):
        admit(**arguments)


def test_random_edits_are_no_default_where_speed_is_the_score(admit):
    timed = {"pipeline": {"benchmark": {"workload": ["true"]}}}
    assert admit(**timed).operators == ["constants"]
    assert admit(settings=LLM, **timed).operators == ["llm", "constants"]
    assert admit(score_key="combined_score", **timed).operators == ["structural", "constants"]
    assert admit({"program.py": "a = b\n"}, operators="structural", **timed).operators == ["structural"]
    with pytest.raises(TaskError, match=r"set llm\.base_url.*structural"):
        admit({"program.py": "a = b\n"}, **timed)


def test_a_mention_of_the_markers_is_no_marker(admit):
    text = '"""Edit between # EVOLVE-BLOCK-START and # EVOLVE-BLOCK-END."""\n# See EVOLVE-BLOCK-END\n' + PROGRAM
    assert admit({"program.py": text + 'MARK = "# EVOLVE-BLOCK-START"\n'}).evolve == ["program.py"]


def test_the_judge_is_never_a_mutator(admit):
    settings = {"llm": {"endpoints": {"judge": LLM["llm"]}}}
    assert admit(settings=settings).endpoints is None
    with pytest.raises(TaskError, match="may not also write"):
        admit(settings=settings, endpoints="judge")


def test_the_resilience_stage_is_resolved_once(admit):
    spec = admit(pipeline={"resilience": {"scenarios": {"cpu_throttle": {"weight": 2}}}})
    stage = spec.pipeline.resilience
    assert (stage.kill_depth, len(stage.scenarios), stage.scenarios["cpu_throttle"].cpu_share) == (1, 4, 0.5)
    assert admit(**spec.model_dump()).model_dump() == spec.model_dump()
