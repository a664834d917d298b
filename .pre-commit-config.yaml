# .venv/bin/pre-commit install. The hooks are the checks of `make test`, with the same tools.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        pass_filenames: false
        types_or: [python, toml]
      - id: test
        name: pytest
        entry: make test
        language: system
        pass_filenames: false
        stages: [pre-push]
default_install_hook_types: [pre-commit, pre-push]
