#!/usr/bin/env bash
# Usage: generate.sh GENERATOR_ENV OUT. Writes the protobuf modules into the folder OUT.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
PATH="$1/bin:$PATH" python -m grpc_tools.protoc -Iproto \
  --python_out="$scratch" --mypy_out="quiet:$scratch" proto/launchlink/v1/*.proto
# The descriptors keep their global names under launchlink/v1; only the Python package moves.
sed -i -E 's/launchlink\.v1( import|\.[a-z]+_pb2)/launchlink.wire.v1\1/g' "$scratch"/launchlink/v1/*
mkdir -p "$2"
cp "$scratch"/launchlink/v1/* "$2"
echo '"""Generated from proto/launchlink/v1 by `make generate`."""' > "$2/__init__.py"
