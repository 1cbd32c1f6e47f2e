#!/usr/bin/env bash
# Usage: install-release.sh DIR. Installs launchlink 0.1.0 from this repository's history, without
# its dependencies, for the tests that run it against today's code.
set -euo pipefail
release=36b850b
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive "$release" | tar -x -C "$source"
"${PYTHON:-python3}" -m pip install --quiet --no-deps --upgrade --target "$1" "$source"
cp "$source/examples/engine.py" "$1/example_engine.py"
