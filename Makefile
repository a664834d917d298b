PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: bench conf constraints demo docs test quick-tests test-all test-gpu lint install

demo: install
	$(BIN)/python run.py experiment=deep_nic

# Side by side, since mypy alone would leave a core idle.
test: install
	$(MAKE) --jobs 2 --no-print-directory quick-tests lint docs

quick-tests: install
	$(PYTEST) -m "not slow" --ignore tests/ui  # which is slow even to import

test-all: lint docs
	$(PYTEST)

test-gpu: install
	$(BIN)/python benchmarks/machine.py

bench: install
	$(BIN)/python benchmarks/speed.py

# Lets plain hydra.compose follow a new experiment or study, or a changed choice in one.
conf: install
	$(BIN)/python recipes/stock_config.py

docs: install
	$(BIN)/mkdocs build

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# PyTorch pins its own CUDA packages, which differ by platform.
constraints: install
	$(BIN)/pip install --quiet --upgrade --upgrade-strategy eager --editable '.[dev]'
	$(BIN)/pip list --format freeze | grep -viE '^(tuwen=|pip=|nvidia|cuda|triton)' > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
