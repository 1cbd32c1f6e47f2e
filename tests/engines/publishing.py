"""A process with one release's real publisher and hash functions. It speaks lines of JSON."""

import json
import os
import sys
from array import array
from dataclasses import asdict
from types import SimpleNamespace

KIND = sys.argv[1]
if KIND == "sglang":
    from sglang.srt.disaggregation import kv_events
else:
    from vllm.distributed import kv_events

publishers = []


def start(**options):
    publishers.append((kv_events.ZmqEventPublisher(0, **options), iter(range(10**9))))
    if KIND == "vllm":
        return {"replay_omits_topic": False}
    from launchlink.adapters.sglang.versions import replay_omits_topic

    return {"replay_omits_topic": replay_omits_topic()}


def publish(count, tokens=16):
    """Batch N stores the one hash N. It returns once all have been sent."""
    publisher, numbers = publishers[-1]
    block = {"parent_block_hash": None, "block_size": 16, "lora_id": None, "medium": "GPU"}
    for _ in range(count):
        event = kv_events.BlockStored(
            block_hashes=[next(numbers)],
            token_ids=[2**20] * tokens,
            **block,
            **({"lora_name": None} if KIND == "vllm" else {}),
        )
        publisher.publish(kv_events.KVEventBatch(0.0, [event]))
    publisher._event_queue.join()
    return {}


def stop():
    publishers.pop()[0].shutdown()
    return {}


def sglang_hashes(tokens, salt, lora, size, bigram, dynamo):
    """From SGLang's own recorder of events, for a tree node that holds the prompt."""
    from sglang.srt.mem_cache import events
    from sglang.srt.mem_cache.radix_cache import RadixKey, TreeNode

    from launchlink.adapters.sglang.scheduler import _hashing

    recorder = events.KVCacheEventRecorder(enabled=True, page_size=size)
    if hasattr(recorder, "dynamo_format"):
        recorder.dynamo_format = dynamo
    name, key = lora or (None, None)
    if lora and hasattr(events, "KvEventLoraNames"):
        recorder.lora_names.register(SimpleNamespace(lora_id=key, extra_key=key), name)
    root, node = TreeNode(), TreeNode()
    root.key, root.hash_value, node.parent = RadixKey(array("q")), [], root
    whole = RadixKey(array("q", tokens), key, bigram, cache_salt=salt or None)
    node.key = whole.page_aligned(size)
    if len(node.key):
        recorder.record_store(node)
    stored = recorder.take()
    hashing = _hashing(SimpleNamespace(kv_events=recorder, page_size=size))
    return {"hashes": [h for e in stored for h in e.block_hashes], "hashing": asdict(hashing)}


def vllm_hashes(tokens, salt, lora, size, unit, algorithm, lookahead, env):
    """From vLLM's own block pool, for a request that has crossed from its front end."""
    from unittest import mock

    import msgspec
    from vllm import SamplingParams
    from vllm.config import VllmConfig
    from vllm.lora.request import LoRARequest
    from vllm.utils.hashing import get_hash_fn_by_name
    from vllm.v1.core import kv_cache_utils
    from vllm.v1.core.block_pool import BlockPool
    from vllm.v1.request import Request

    from launchlink.adapters.vllm.core import _hashing

    salt, lora = msgspec.msgpack.decode(msgspec.msgpack.encode([salt, lora]))
    ahead = [lookahead] if hasattr(VllmConfig, "num_hash_lookahead_tokens") else []
    with mock.patch.dict(os.environ, env):
        kv_cache_utils.init_none_hash(function := get_hash_fn_by_name(algorithm))
        request = Request(
            "id",
            tokens,
            SamplingParams(),
            None,
            lora_request=lora and LoRARequest(lora[0], 1, lora[1]),
            cache_salt=salt,
            block_hasher=kv_cache_utils.get_request_block_hasher(unit, function, *ahead),
        )
        pool = BlockPool(len(tokens) + 2, True, unit, enable_kv_cache_events=True)
        if ahead:
            pool.num_hash_lookahead_tokens = lookahead
        count = len(request.block_hashes) * unit // size
        pool.cache_full_blocks(request, pool.get_new_blocks(count), 0, count, size, 0)
        core = mock.Mock()
        core.vllm_config.cache_config.prefix_caching_hash_algo = algorithm
        core.scheduler.kv_cache_manager.block_pool = pool
        hashes = [h for event in pool.take_events() for h in event.block_hashes]
        return {
            "hashes": [h.hex() if isinstance(h, bytes) else h for h in hashes],
            "hashing": asdict(_hashing(core)),
        }


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(globals()[request.pop("do")](**request)), file=answers)
