#!/usr/bin/env bash
# Usage: install-engines.sh DIR. Installs each supported engine for a CPU, Dynamo, and a small model.
set -euo pipefail
root=$1
pins=tests/engines/requirements

# Usage: install ENV PIP_ARGUMENTS...
install() {
  "$root/$1/bin/pip" install --quiet --no-compile --no-warn-conflicts "${@:2}"
}

# Usage: environment ENV PINS
environment() {
  "${ENGINE_PYTHON:-python3.11}" -m venv "$root/$1"
  # With its dependencies, which differ between the CPU and the CUDA build.
  install "$1" "$(grep ^torch== "$2")"
  install "$1" --no-deps -r "$2"
}

sglang() {
  environment env $pins/sglang.txt
  install env --no-deps -r $pins/dynamo.txt
  for version in 0.5.21 0.5.23 1.0.1; do
    install env --no-deps --upgrade --target "$root/sglang-$version" "sglang==$version"
  done
  "$root/env/bin/hf" download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --local-dir "$root/model" \
    --include '*.json' --include '*.safetensors' --include '*.txt'
}

vllm() {
  environment vllm-env $pins/vllm.txt
  install vllm-env --no-deps --upgrade --target "$root/vllm-dynamo" -r $pins/dynamo.txt
  for version in 0.31.0 0.36.0; do
    install vllm-env --no-deps --upgrade --target "$root/vllm-$version" -r "$pins/vllm-$version.txt"
  done
}

vllm &
sglang
wait $!
install env -e '.[test]'
install vllm-env -e .
