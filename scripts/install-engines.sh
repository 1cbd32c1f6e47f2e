#!/usr/bin/env bash
# Usage: install-engines.sh DIR. Installs each supported SGLang for a CPU, and a small model.
set -euo pipefail
"${ENGINE_PYTHON:-python3.11}" -m venv "$1/env"
pip=("$1/env/bin/pip" install --quiet)
# With its dependencies, which differ between the CPU and the CUDA build.
"${pip[@]}" --no-compile "$(grep ^torch== tests/engines/requirements.txt)"
"${pip[@]}" --no-compile --no-deps -r tests/engines/requirements.txt
"${pip[@]}" --no-compile --no-warn-conflicts -e '.[test]'
for version in 0.5.21 0.5.23 1.0.1; do
  "${pip[@]}" --no-compile --no-deps --upgrade --target "$1/sglang-$version" "sglang==$version"
done
"${pip[@]}" --no-compile --no-deps -r tests/engines/dynamo.txt
"$1/env/bin/hf" download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --local-dir "$1/model" \
  --include '*.json' --include '*.safetensors' --include '*.txt'
