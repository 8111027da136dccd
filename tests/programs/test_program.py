import weakref

from evolutiond.programs.llm_mutator import read_reply
from evolutiond.programs.program import Program

FILES = {"a.py": "import math\n\n\ndef f(x):\n    return math.sqrt(x)\n", "b.py": "def g(n):\n    return n + 1\n"}


def test_a_child_lets_go_of_its_own_tree_and_shares_the_others():
    parent = Program.from_files(FILES)
    child = parent.with_sources([parent.sources["b.py"].with_lines(["def g(n):", "    return n + 2"])])
    own = weakref.ref(child.trees["b.py"])
    child.shed_trees()
    fresh = Program.from_files(child.files)
    assert (child.fingerprint, child.provable_paths) == (fresh.fingerprint, {"b.py"})
    assert (child.vector == fresh.vector).all()
    assert own() is None
    assert child.trees["a.py"] is parent.trees["a.py"]


def test_an_omitted_import_comes_back_from_a_parent_without_trees():
    parent = Program.from_files({"a.py": FILES["a.py"]})
    parent.shed_trees()
    child = read_reply(parent, "```python\ndef f(x):\n    return math.log(x)\n```", "stop")
    assert child.files["a.py"].startswith("import math\n")
