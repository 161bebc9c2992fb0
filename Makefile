PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo native test lint benchmark

demo: native
	$(BIN)/boxcull demo

# Compiles only the kernels that have changed.
native: .venv/.boxcull
	$(BIN)/python -m toolchain

test: .venv/.test native
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.peers native
	$(BIN)/python -m benchmarks $(CASES)

# Each stamp file records one finished install.
.venv/.boxcull: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet --no-compile --group build
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	touch $@

.venv/.test: .venv/.boxcull
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[all]' --group test
	touch $@

.venv/.lint: .venv/.test
	$(BIN)/pip install --quiet --group lint
	touch $@

# The runtimes that `compat` is compared with. Without them, those tests skip.
.venv/.runtimes: .venv/.test
	$(BIN)/pip install --quiet --group runtimes
	touch $@

.venv/.torch: .venv/.test
	$(BIN)/pip install --quiet --group torch
	touch $@

.venv/.peers: .venv/.runtimes .venv/.torch
	$(BIN)/pip install --quiet --group peers
	$(BIN)/pip install --quiet --no-deps --group bare-peers
	touch $@
