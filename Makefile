PYTHON ?= python3
BIN := .venv/bin
SEEDS ?= 10000
SERVER_TESTS := $(wildcard $(addprefix tests/integration/,brokers debezium readers))

.PHONY: setup demo test lint integration integration-servers integration-rest simulate bench generated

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
# Two halves of about the same length run side by side, and each prints its output when it ends.
integration: .venv/installed-dev
	$(MAKE) --jobs=2 --keep-going --output-sync --no-print-directory \
		integration-servers integration-rest

integration-servers: .venv/installed-dev
	$(BIN)/pytest -q $(SERVER_TESTS)

# `sam build` runs make too, which must not inherit those flags.
integration-rest: .venv/installed-dev
	MAKEFLAGS= $(BIN)/pytest -q tests/integration $(addprefix --ignore=,$(SERVER_TESTS))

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
