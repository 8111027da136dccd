PYTHON ?= python3
# Installed only where .venv has no torch yet. For another build, put it there first, or set this.
TORCH ?= torch==2.13.0

BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint pytest install

demo: $(INSTALLED)
	$(BIN)/evolutiond demo

test: lint pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# In the order of the paths. By number of tests, the slowest files would come last and leave a core idle.
pytest: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 25

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip
	$(BIN)/python -m pip show --quiet torch 2>/dev/null || $(BIN)/python -m pip install $(TORCH)
	$(BIN)/python -m pip install --editable ".[lora,postgres,proofs,ray,dev]"
	touch $@
