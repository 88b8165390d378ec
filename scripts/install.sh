#!/usr/bin/env bash
# Creates .venv with the Python version in .python-version, and installs the tested library versions as wheels.
# Arguments: extras, such as "simulate". Any recent python3 is enough: uv finds or downloads the required one.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x .uv/bin/uv ]; then
  echo "Installing uv into .uv"
  # Outside the checkout, because pyenv's python3 fails here if the version in .python-version is not installed.
  (cd / && python3 -m venv --clear "$OLDPWD/.uv")
  .uv/bin/pip install --disable-pip-version-check --only-binary :all: uv
fi

required_version=$(cat .python-version)
actual_version=$(.venv/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || true)
if [ "$actual_version" != "$required_version" ]; then
  echo "Creating .venv with Python $required_version"
  .uv/bin/uv venv --clear --seed --python "$required_version" .venv
fi

extras=$(IFS=,; echo "$*")
echo "Installing into .venv (the first run downloads about 1 GB)"
.uv/bin/uv pip install --python .venv --compile-bytecode --only-binary :all: --no-binary abcnet-tf \
  --constraint constraints.txt --editable ".${extras:+[$extras]}"
