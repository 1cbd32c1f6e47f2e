#!/usr/bin/env bash
# Runs a command in a network namespace that has nothing but loopback. Dynamo, and SGLang 0.5.21
# for KV events over TCP, bind every interface whatever they are told.
if unshare --net --map-root-user ip link set lo up 2>/dev/null; then
  exec unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' - "$@"
fi
echo "no network namespace (needs unshare and ip): some engine sockets will bind every interface" >&2
exec "$@"
