"""Times `block_hashes` and an engine's own function. It runs in that engine's environment."""

import contextlib
import sys
import timeit

from launchlink import Hashing, KvDescription
from launchlink.streams import block_hashes

TOKENS = list(range(1000, 33_000))


def _sglang():
    from array import array

    from sglang.srt.mem_cache.radix_cache import RadixKey
    from sglang.srt.mem_cache.utils import get_hash_str, hash_str_to_int64

    def theirs():
        return list(map(hash_str_to_int64, get_hash_str(RadixKey(array("q", TOKENS)), None, 16)))

    return Hashing("sglang", "sha256", 16, ""), theirs


def _vllm():
    from vllm import SamplingParams
    from vllm.utils.hashing import sha256
    from vllm.v1.core import kv_cache_utils as utils
    from vllm.v1.request import Request

    utils.init_none_hash(sha256)
    request = Request("id", TOKENS, SamplingParams(), None)
    hasher = utils.get_request_block_hasher(16, sha256)

    def theirs():
        return list(map(utils.maybe_convert_block_hash, hasher(request)))

    return Hashing("vllm", "sha256", 16, utils.get_none_hash_seed()), theirs


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        hashing, theirs = {"sglang": _sglang, "vllm": _vllm}[sys.argv[1]]()
        kv = KvDescription(16, 16, 1, "bfloat16", hashing=hashing)
        sides = (lambda: block_hashes(kv, TOKENS)), theirs
        assert sides[0]() == sides[1]()
        pairs = [[timeit.timeit(side, number=1) for side in sides] for _ in range(50)]
    print(list(map(min, zip(*pairs, strict=True))))
