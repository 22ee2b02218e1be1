PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
DEMO := out/demo

# The tests start hundreds of processes, each of which would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-unit lint

demo: .venv/.base
	rm -rf $(DEMO)
	$(BIN)/scenario-gen generate quickstart -o $(DEMO)/raytrace > /dev/null
	$(BIN)/scenario-gen generate quickstart -o $(DEMO)/mivifi --renderer mivifi > /dev/null
	$(BIN)/scenario-gen merge $(DEMO)/raytrace $(DEMO)/mivifi -o $(DEMO)/both

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

test-unit: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m "not integration and not network and not gpu"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e ".[dev,eval,review,captions,full,s3,cluster]"
	# The devkit requires an older numpy than the tests use, and reads its tables as well with either.
	$(BIN)/pip install --quiet --no-deps -c constraints.txt nuscenes-devkit
	touch $@ .venv/.base
