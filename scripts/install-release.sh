#!/usr/bin/env bash
# Usage: install-release.sh DIR. Installs each past release from this repository's history into
# DIR/VERSION, without its dependencies, for the tests that run it beside today's code.
set -euo pipefail
sources=$(mktemp -d)
trap 'rm -rf "$sources"' EXIT

# Usage: release COMMIT TARGET
release() {
  git archive --prefix "$1/" "$1" | tar -x -C "$sources"
  "${PYTHON:-python3}" -m pip install --quiet --no-deps --upgrade --target "$2" "$sources/$1"
  cp "$sources/$1/examples/engine.py" "$2/example_engine.py"
}

release 36b850b "$1/0.1.0"
release 8d2e156 "$1/0.2.0" # It calls itself 0.1.0.
