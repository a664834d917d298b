PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench constraints demo docs test lint install

demo: install
	$(BIN)/python run.py experiment=deep_nic

test: lint docs
	$(BIN)/pytest -q

bench: install
	$(BIN)/python benchmarks/speed.py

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
