PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-peers test-browser test-install bench

demo: .venv/has-tests
	$(BIN)/python examples/digits.py

test: .venv/has-tests
	OMP_NUM_THREADS=2 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/has-tests .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict microgradopt

test-peers: .venv/has-tests .venv/has-peers
	$(BIN)/pytest -q tests/peers

test-browser: .venv/has-tests .venv/has-browser
	$(BIN)/pytest -q tests/browser

test-install: .venv/has-tests
	$(BIN)/pytest -q tests/install

bench: .venv/has-tests .venv/has-peers
	$(BIN)/python -m compileall -q microgradopt
	$(BIN)/python examples/benchmarks/run.py $(ONLY)

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e ".[all]"
	touch $@

.venv/has-%: .venv/has-package
	$(BIN)/python -m pip install -q --group $*
	touch $@
