#!/usr/bin/env bash
# Installs into .venv, then runs ruff, mypy, import-linter, the strict docs build and pytest. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh onnx simulate test
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
.venv/bin/lint-imports --no-logo
.venv/bin/mkdocs build --strict
.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
