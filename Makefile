PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-wheel

demo: .venv/has-demo
	$(BIN)/streamforecast demo $(ARGS)

test: .venv/has-dev
	$(BIN)/python -m tests.compile_once
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel into a fresh environment, and runs it from another folder. A first run must equal a later one.
check-wheel: .venv/has-dev
	set -e; here=$$(mktemp -d); trap 'rm -rf "$$here"' EXIT; unset PYTHONPATH; \
	$(BIN)/python -m build --wheel --outdir "$$here" >/dev/null; \
	$(BIN)/python -m venv "$$here/env"; cp replay_data/plant.csv "$$here"; cd "$$here"; \
	env/bin/pip install --quiet *.whl; \
	for run in compiling cached; do env/bin/streamforecast replay plant.csv --limit vibration=:4 --output $$run.jsonl; done; \
	test -s cached.jsonl; cmp compiling.jsonl cached.jsonl; \
	env/bin/pip install --quiet "$$(ls *.whl)[demo]"; \
	env/bin/streamforecast backtest plant.csv --report report.html; test -s report.html; \
	env/bin/streamforecast demo --seconds 5 >demo.txt; grep "flow .* / " demo.txt && grep "Tomorrow, " demo.txt

# An editable install still copies the recordings that the demo plays.
.venv/has-%: pyproject.toml $(wildcard replay_data/*.csv) | $(BIN)/pip
	@echo "Installing into .venv. This takes a minute or two."
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('This needs Python 3.11 or later: add, say, PYTHON=python3.13')"
	$(PYTHON) -m venv .venv
