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
	$(BIN)/pytest -n auto -m 'not slow' $(ARGS)

# Real kills at every step, the soak, and installs into new environments.
test-slow: $(READY)
	$(BIN)/pytest -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/actant-test lint actant
