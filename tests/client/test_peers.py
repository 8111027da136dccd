"""Folders made for OpenEvolve and ShinkaEvolve, from their files to the experiment document."""

import pytest

from evolutiond.client import read_task
from evolutiond.core.errors import TaskError
from evolutiond.programs.spec import CodeSpec

OPENEVOLVE = {"initial_program.py": "x = 1\n", "evaluator.py": "def evaluate(path): ...\n"}
SHINKA = {"initial.go": "package main\n", "evaluate.py": "FLAGS = '--program_path', '--results_dir'\n"}
CONFIG = """\
max_iterations: 40
random_seed: 7
llm:
  api_base: https://llm.example/v1
  api_key: sk-secret
prompt:
  system_message: |
    Make x large.

database: {feature_dimensions: [size], num_islands: 3}
evaluator:
  timeout: 9
  parallel_evaluations: 3
  cascade_thresholds: [0.1, 0.2, 0.3]
"""


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("config.yaml", CONFIG),
        ("Config.YML", "\ufeff" + CONFIG.replace("\n", "\r\n")),
        ("config_phase_1.yaml", CONFIG),
    ],
    ids=["clean", "windows", "named"],
)
def test_an_openevolve_configuration(folder, name, saved):
    task = read_task(folder({**OPENEVOLVE, name: saved}), {"seed": 8})
    spec = CodeSpec.model_validate(task.spec)
    assert (spec.evolve, spec.evaluator, spec.goal) == (["initial_program.py"], "evaluator.py", "Make x large.\n")
    assert (spec.budget.evaluations, spec.seed, spec.timeout_seconds, spec.parallel_evaluations) == (40, 8, 9, 3)
    assert (spec.openevolve.cascade_thresholds, spec.openevolve.feature_dimensions) == ([0.1, 0.2], ["size"])
    assert "  seed = 8" in task.notes
    assert task.notes[-1] == "Not used: llm.api_base, llm.api_key, database.num_islands"
    assert "llm.example" not in str(task.spec)
    assert "sk-secret" not in str(task.notes)
    assert "sk-secret" not in task.files[name].decode()


def test_openevolve_with_no_configuration_or_no_cascade(folder):
    task = read_task(folder(OPENEVOLVE))
    assert (task.spec["timeout_seconds"], task.spec["parallel_evaluations"]) == (300, 1)
    assert task.spec["openevolve"]["cascade_thresholds"] == [0.5, 0.75]
    assert "--set goal=" in task.notes[-1]
    task = read_task(folder({"config.yaml": "evaluator: {cascade_evaluation: false}"}))
    assert task.spec["openevolve"]["cascade_thresholds"] == []


def test_arguments_for_the_evaluator(folder):
    task = read_task(folder({**OPENEVOLVE, "config.yaml": "evaluator: {evaluator_args: {sizes: [1, 2]}}"}))
    assert CodeSpec.model_validate(task.spec).openevolve.evaluator_args == {"sizes": [1, 2]}


def test_a_folder_for_a_start_needs_its_files_named(folder):
    task = folder({"evaluator.py": "", "initial_program/a.py": "", "initial_program/b.c": ""})
    with pytest.raises(TaskError, match="has a folder for its starting program"):
        read_task(task)
    assert read_task(task, {"evolve": ["initial_program/a.py"]}).spec["evolve"] == ["initial_program/a.py"]


def test_a_goal_under_llm_or_in_a_template(folder):
    assert read_task(folder({**OPENEVOLVE, "config.yaml": "llm: {system_message: Sort.}"})).spec["goal"] == "Sort."
    config = "prompt: {template_dir: examples/mine/prompts}"
    task = read_task(folder({**OPENEVOLVE, "config.yaml": config, "prompts/system_message.txt": "Be quick."}))
    assert task.spec["goal"] == "Be quick."


def test_an_ambiguous_folder_is_refused_with_the_choices_until_each_is_named(folder):
    names = ["init_a.py", "init_b.py", "eval_a.py", "eval_b.py"]
    task = folder({**dict.fromkeys(names, ""), "config_a.yaml": "", "config_b.yaml": "max_iterations: 2"})
    named = {}
    for key, choice in {"evaluator": "eval_{}.py", "evolve": "init_{}.py", "config": "config_{}.yaml"}.items():
        with pytest.raises(TaskError, match=f"--set {key}={choice.format('a')} or --set {key}={choice.format('b')}"):
            read_task(task, named)
        named[key] = choice.format("b")
    spec = read_task(task, named).spec
    assert (spec["evolve"], spec["evaluator"], spec["budget"]) == ("init_b.py", "eval_b.py", {"evaluations": 2})
    assert read_task(task / named.pop("config"), named).spec == spec
    with pytest.raises(TaskError, match="did you mean 'config_b"):
        read_task(task, {**named, "config": "config_b.yml"})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("llm:\n  api_key: sk-secret: x", "not valid YAML, line 2"),
        ("- a list", "must hold keys"),
        ("evaluator: {timeout: soon}", "evaluator.timeout"),
        ("a: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_broken_configuration(folder, config, message):
    with pytest.raises(TaskError, match=message) as raised:
        read_task(folder({**OPENEVOLVE, "config.yaml": config}))
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("launcher", "goal"),
    [
        ("Config(task_sys_msg='Go fast.')", "Go fast."),
        ("words = 'Go'\nwords += ' fast.'\nconfig['evo_config']['task_sys_msg'] = words", "Go fast."),
        ("N = 2\ntask_sys_msg = f' Go {N}x. '.strip()\nConfig(task_sys_msg=task_sys_msg)", "Go 2x."),
        ("Config(**{'task_sys_msg': textwrap.dedent('  Go fast.')})", "Go fast."),
        ("Config(task_sys_msg=open('goal').read())", "Configured."),
        ("a = a + a\nConfig(task_sys_msg=a)", "Configured."),
        ("not Python (", "Configured."),
    ],
)
def test_the_goal_of_a_shinka_task(folder, launcher, goal):
    files = {"run_evo.py": f"raise SystemExit\n{launcher}", "shinka.yaml": "evo_config: {task_sys_msg: Configured.}"}
    assert read_task(folder(SHINKA | files)).spec["goal"] == goal


def test_no_shinka_setting_is_lost_in_silence(folder):
    task = read_task(folder(SHINKA | {"run_evo.py": "Job(time='00:05:00'"}))
    assert task.notes[0].endswith("from no file:")
    assert task.notes[-1].startswith("Not used: run_evo.py (not valid Python")
    with pytest.raises(TaskError, match="'10:00' must look like"):
        read_task(folder({"shinka.yaml": "job_config: {time: '10:00'}"}))


def test_shinka_settings_come_from_the_launcher_and_the_configuration_that_it_names(folder):
    files = {
        "run_evo.py": "load('shinka_small.yaml')\nJob(time='00:05:00', extra_cmd_args={'size': 3})",
        "shinka_small.yaml": "max_evaluation_jobs: 2\nevo_config: {num_generations: 30}",
        "shinka_large.yaml": "evo_config: {num_generations: 900}",
        "results_1/programs.sqlite": "",
    }
    task = read_task(folder(SHINKA | files))
    spec = CodeSpec.model_validate(task.spec)
    assert (spec.evolve, spec.shinka.arguments, spec.openevolve) == (["initial.go"], ["--size", "3"], None)
    assert (spec.timeout_seconds, spec.parallel_evaluations, spec.budget.evaluations) == (300, 2, 30)
    assert task.skipped == {"results_1": "old output"}
