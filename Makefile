PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint verify constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/chaosstudio demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	CHAOSSTUDIO_HOME=.venv/scratch $(BIN)/mypy

test: lint
	$(BIN)/pytest --quiet --numprocesses=2 -m "not verify"
	$(BIN)/pytest --quiet --numprocesses=2 -m "not verify" --database=postgresql tests/apps

verify: install
	$(BIN)/pytest -m verify
	$(BIN)/python -m benchmarks.proxy_overhead
	$(BIN)/python -m benchmarks.pages
	$(BIN)/python -m benchmarks.runner_overhead

# Needs uv.
constraints:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt
