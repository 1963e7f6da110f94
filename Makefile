PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick check wheel fuzz bench paper notebooks

# The demo needs the CUDA extra, 500 MB of wheels, only where there is a GPU to use.
demo: .venv/$(if $(shell command -v nvidia-smi),all,core)
	$(BIN)/python -m fusersym demo

test: .venv/all
	$(BIN)/python -m pytest -q -n auto --dist worksteal

# The stages that compile little, a few calls from end to end, and the manual.
QUICK := $(addprefix tests/,symbolic ir analysis schedule indexing scenarios \
	runtime/test_fuse.py runtime/test_values.py test_docs.py test_reference.py)

quick: .venv/all
	$(BIN)/python -m pytest -q -n auto --dist worksteal $(QUICK)

check: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: .venv/all
	.ci/wheel $(BIN)/python

fuzz: .venv/all
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: .venv/all
	$(BIN)/python -m fusersym bench

paper: .venv/all
	$(BIN)/python -m papers.build papers/indexing.pdf

notebooks: .venv/all
	$(BIN)/jupyter lab notebooks

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e . >&2
	touch $@

.venv/all: .venv/core
	$(BIN)/python -m pip install -e '.[cuda,verify,notebook,dev]' >&2
	touch $@
