PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint check-wheel

demo: $(READY)
	$(BIN)/streamforecast demo $(ARGS)

test: $(READY)
	$(BIN)/python -c "from streamforecast import Forecaster; Forecaster(['compiled once']).update([0])"
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel into a fresh environment, and runs it from another folder.
check-wheel: $(READY)
	set -e; here=$$(mktemp -d); trap 'rm -rf "$$here"' EXIT; \
	$(BIN)/python -m build --wheel --outdir "$$here" >/dev/null; \
	cp replay_data/plant.csv "$$here"; cd "$$here"; $(PYTHON) -m venv env; \
	env/bin/pip install --quiet "$$(ls *.whl)[demo]"; \
	env/bin/streamforecast replay plant.csv --output forecasts.csv; test -s forecasts.csv; \
	env/bin/streamforecast demo --seconds 5 >demo.txt; grep "flow .* / " demo.txt

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
