PYTHON ?= python3
BIN := .venv/bin
SEEDS ?= 10000

.PHONY: setup demo test lint integration simulate bench generated

setup: .venv/installed

demo: .venv/installed
	$(BIN)/tidegate demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --ignore tests/integration

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real brokers, SAM, ministack and Chromium, which .ci/install installs.
integration: .venv/installed-dev
	$(BIN)/pytest -q tests/integration

simulate: .venv/installed-dev
	$(BIN)/python -m tests.simulation --seeds $(SEEDS)

bench: .venv/installed-dev
	tests/benchmarks/install-peers
	$(BIN)/python -m tests.benchmarks $(ONLY)

# The committed files that are made from the code; tests compare them.
generated: .venv/installed-dev
	$(BIN)/python -m tests.support.root_files
	$(BIN)/python -m tests.support.api
	$(BIN)/python -m tidegate_ops.reference

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
