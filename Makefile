PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint bench faults pin

run: .venv/for-run
	@$(BIN)/beliefdb serve $(ARGS)

# At most 4 pytest processes, as each starts its own Postgres and servers. ARGS="-n 0" runs serially.
test: .venv/for-dev $(if $(shell command -v npm),tests/api/typescript/node_modules)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/scipy-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/for-bench .venv/mlflow/bin/mlflow .venv/release-1/bin/beliefdb
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/for-dev
	$(BIN)/python -m faults $(ARGS)

pin: .venv/for-run
	$(INSTALL) uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.15 --all-extras \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml

tests/api/typescript/node_modules: tests/api/typescript/package-lock.json
	npm ci --prefix $(@D) --silent --no-audit --no-fund
	@touch $@

# MLflow, which the benchmark compares against, pins many dependencies, so it has its own virtual environment.
.venv/mlflow/bin/mlflow: | $(BIN)/pip
	$(PYTHON) -m venv .venv/mlflow
	.venv/mlflow/bin/python -m pip install --quiet --disable-pip-version-check 'mlflow>=3'

# The benchmark also compares against release 1, which is installed from its commit with its own pins.
.venv/release-1/bin/beliefdb: | $(BIN)/pip
	$(PYTHON) -m venv .venv/release-1
	git archive --prefix=source/ a67e3ff | tar -x -C .venv/release-1
	cd .venv/release-1 && bin/python -m pip install --quiet --disable-pip-version-check \
		--constraint source/constraints.txt ./source

# --no-deps, because the upper bound that scipy-stubs puts on optype would force an older numpy release.
.venv/scipy-stubs: .venv/for-dev
	$(INSTALL) --no-deps 'scipy-stubs~=1.18.1'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("beliefdb needs Python 3.15 or later: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/for-run: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/for-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@
