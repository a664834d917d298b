PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench demo docs test lint install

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

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.14.1 torchvision==0.29.1 --editable '.[dev]'
	touch $@
