PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PYTEST := $(BIN)/pytest --quiet --numprocesses=3 --dist=loadfile --no-loadscope-reorder
BENCHMARKS := throughput idle held_calls long_stream large_run long_conversation judging pages runner_overhead many_cases verifiers alerts investigate explorer explorer_speed model_search neighbours soak
RULE_TESTS := $(addprefix tests/,credentials data domain faults judge protocols test_docs.py \
	diagnosis/test_diagnosis_rules.py diagnosis/test_fix_plan.py cli/test_fix_rules.py \
	engine/test_executor.py engine/test_gate.py \
	engine/test_case_gate.py engine/test_state_folder.py engine/test_variant_figures.py \
	engine/search/test_search.py engine/search/test_sampling.py engine/test_editing.py \
	monitoring/test_privacy.py monitoring/test_regression.py \
	proxy/test_http1_against_h11.py proxy/test_model_requests.py traces/test_formats.py)

.PHONY: install demo style check test lint verify constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/chaosstudio demo

style: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo

check: style
	$(PYTEST) --numprocesses=2 --mode=rules $(RULE_TESTS)

lint: style
	CHAOSSTUDIO_HOME=.venv/scratch $(BIN)/mypy

test: lint
	$(PYTEST) -m "not verify"
	$(PYTEST) -m "not verify and not verify_on_cluster" --mode=cluster

verify: install
	$(BIN)/pytest -m verify
	$(BIN)/pytest -m verify_on_cluster --mode=cluster
	$(PYTEST) --mode=cluster --examples=300 tests/operations/test_schemathesis.py
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done

# Needs uv.
constraints:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt
