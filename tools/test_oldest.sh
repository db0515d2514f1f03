#!/usr/bin/env bash
# Run the tests with each run-time dependency at its lower bound in pyproject.toml.
# Usage: tools/test_oldest.sh [pytest arguments], with PYTHON naming a Python 3.11.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p build
"${PYTHON:-python3}" -m venv build/oldest
python=build/oldest/bin/python

"$python" - >build/oldest/pins.txt <<'PY'
import tomllib

with open("pyproject.toml", "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        print(requirement.replace(">=", "=="))
print("pyarrow<22")  # Dask needs it, and newer ones refuse NumPy 1 when imported.
PY
"$python" -m pip install --quiet --requirement build/oldest/pins.txt --editable ".[test]"
exec "$python" -m pytest "$@"
