#!/usr/bin/env bash
# Installs a wheel, and the last commit from its git URL, and runs the demo on each elsewhere.
set -euo pipefail
project=$PWD
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
cp -r examples "$elsewhere"
cd "$elsewhere"

# Usage: try ENV REQUIREMENT
try() {
  "${PYTHON:-python3}" -m venv "$1"
  "$1/bin/pip" install --quiet "$2"
  "$1/bin/launchlink" --version
  "$1/bin/python" examples/demo.py | grep indexing
}

try from-git "git+file://$project"
from-git/bin/pip wheel --quiet --no-deps "$project"
try from-wheel ./launchlink-*.whl
