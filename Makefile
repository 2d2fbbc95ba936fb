PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test test-slow lint

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/actant-test run scenarios

# Tests that need PostgreSQL, the temporal program or Chromium are skipped without them, and say so.
test: $(READY)
	$(BIN)/pytest -n auto -m 'not slow' tests scenarios $(ARGS)

# Real kills at every step, the soak, installs into new environments, and the examples on other frameworks.
test-slow: $(READY)
	$(BIN)/pytest -m slow tests $(ARGS)
	$(BIN)/pytest -n auto examples $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/actant-test lint actant
