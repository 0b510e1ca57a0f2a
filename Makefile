PYTHON ?= python3
BIN := .venv/bin
UV := $(or $(shell command -v uv),$(BIN)/uv)
CONTRACTS := $(wildcard proto/tallyworks/v1/*.proto)

# Tests start the command hundreds of times, and it would compile itself each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install up down test test-all lint format schema reference bench

install: .venv/installed proto/src/generated
	@$(BIN)/python web/build.py

up: install
	$(BIN)/tallyworks up --detach

down: install
	$(BIN)/tallyworks down

# One worker more than two cores, since many tests wait for other processes.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test: install
	$(PYTEST) -m "not long"

test-all: install
	$(PYTEST)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(abspath $(BIN)):$$PATH" proto/check.sh
	$(BIN)/python web/build.py lint

format: install
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	$(BIN)/buf format --write proto
	$(BIN)/python web/build.py format

schema: install
	$(BIN)/python -m tallyworks.gateway.api.schema > gateway/schema.graphql

reference: install
	$(BIN)/python docs/generate.py

bench: install
	$(BIN)/python bench/speed.py

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --compile-bytecode
	touch $@

proto/src/generated: $(CONTRACTS) proto/compile.py | .venv/installed
	$(BIN)/python proto/compile.py python
	touch $@
