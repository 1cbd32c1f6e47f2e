#!/usr/bin/env bash
# Usage: install-engines.sh DIR [ENGINE==VERSION...]
# Installs each release in the manifest for a CPU, Dynamo, and a small model. Given releases, it
# only adds those to an earlier install.
set -euo pipefail
root=$1
manifest=tests/engines/releases.txt
pins=tests/engines/requirements
declare -A environments=([sglang]=env [vllm]=vllm-env)

# Usage: install ENV PIP_ARGUMENTS...
install() {
  "$root/$1/bin/pip" install --quiet --no-compile --no-warn-conflicts "${@:2}"
}

# Usage: together COMMAND ARGUMENTS... Runs the command for each argument, all at once.
together() {
  local argument job jobs=() status=0
  for argument in "${@:2}"; do
    "$1" "$argument" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do
    wait "$job" || status=$?
  done
  return $status
}

# Usage: release ENGINE==VERSION
release() {
  local name=${1/==/-} env=${environments[${1%%==*}]}
  if [[ -f $pins/$name.txt && $refresh_pins ]]; then
    install "$env" --no-deps --upgrade --target "$root/$name" -r "$pins/$name.txt"
  elif [[ ! -d $root/$name ]]; then
    # Under another name until it is whole, so that an interrupted install is done again.
    rm -rf "$root/$name.partial"
    install "$env" --no-deps --target "$root/$name.partial" "$1"
    mv "$root/$name.partial" "$root/$name"
  fi
}

# Usage: libraries ENGINE. What all of its releases share.
libraries() {
  local env=${environments[$1]}
  # With its dependencies, which differ between the CPU and the CUDA build.
  install "$env" "$(grep ^torch== "$pins/$1.txt")"
  install "$env" --no-deps -r "$pins/$1.txt"
  if [[ $1 == sglang ]]; then
    install env --no-deps -r $pins/dynamo.txt -r $pins/routers.txt
    "$root/env/bin/hf" download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --local-dir "$root/model" \
      --include '*.json' --include '*.safetensors' --include '*.txt'
    install env -e '.[test]'
  else
    install vllm-env --no-deps --upgrade --target "$root/vllm-dynamo" -r $pins/dynamo.txt
    install vllm-env --no-deps --upgrade --target "$root/ray" -r $pins/ray.txt
    install vllm-env -e '.[events]'
  fi
}

# Usage: engine ENGINE
engine() {
  "${ENGINE_PYTHON:-python3.11}" -m venv "$root/${environments[$1]}"
  libraries "$1"
  mapfile -t listed < <(awk -v engine="$1" '$1 == engine { print $1 "==" $2 }' $manifest)
  together release "${listed[@]}"
}

if (($# == 1)); then
  refresh_pins=yes
  together engine "${!environments[@]}"
else
  refresh_pins=
  for named in "${@:2}"; do
    if [[ ! $named =~ ^(sglang|vllm)==[0-9][0-9A-Za-z.+]*$ ]]; then
      echo "$named is not a release: write sglang==VERSION or vllm==VERSION" >&2
      exit 2
    fi
  done
  mapfile -t named < <(printf '%s\n' "${@:2}" | sort -u)
  together release "${named[@]}"
fi
