"""Requests that are made to cost the service as much as its limits allow.

Each takes an address and a scale from 1 to 4, sets up what it needs, and gives the request as a
function. Every size in it grows with the scale, and at 4 it is near a limit.
"""

import json
import random

import grpc

from launchlink import LaunchlinkError, Untyped
from launchlink.wire import rpc
from launchlink.wire.status import decode_error
from launchlink.wire.v1 import declaration_pb2, view_pb2
from launchlink.wire.values import encode_value
from tests.support import PATIENCE

PIECES = [
    *["a", "A", "1", "v1", "é", "key", "token", "password", "pass", "cookie", "header", "value"],
    *["name", "--token", "--key", "Bearer", "Basic", "none", "step", "http", "==", "://", "%20"],
    *"=:@/,;-._|#()[]{}",
    *[": ", " ", "\t", "\n", "\\n", "\\", "'", '"', '\\"', "'''", "- ", "\x1b]", "\x1b["],
    *["---- BEGIN private key", "----", "<n>", "<n>"],
]


def patterns(count, seed):
    """Texts that repeat a few pieces of what the search for secrets knows. Each takes a size."""
    chance = random.Random(seed)

    def pattern():
        start, piece, end = ("".join(chance.choices(PIECES, k=chance.randint(1, 4))) for _ in "123")

        def text(size):
            body = "".join(piece.replace("<n>", str(n)) for n in range(size // len(piece)))
            return start + body[:size] + end + "@"

        return text

    return [pattern() for _ in range(count)]


def send(address, method, **parts):
    with grpc.insecure_channel(address.split(",")[0]) as channel:
        try:
            answer = method.start(channel, method.request(**parts), PATIENCE)
            return list(answer) if method.streams else answer
        except grpc.RpcError as failure:
            raise decode_error(failure, address) from None


def declaration(name, source="s", /, **fields):
    values = {key: encode_value(value) for key, value in fields.items()}
    return declaration_pb2.Declaration(name=name, source=source, require=values)


def declare(address, declared, force=False):
    return send(address, rpc.DECLARE, declaration=declared, next_start=True, force=force)


def boot(address, name, state=None, **resolution):
    """An engine that has taken no declaration."""
    identity = {"name": name, "incarnation": "one"}
    send(address, rpc.ATTACH, **identity, resume={})
    state = {"phase": "PHASE_READY", **(state or {})}
    send(address, rpc.REPORT, **identity, sequence=1, state=state, resolution=resolution)


def fields_of(**values):
    encoded = {key: encode_value(value) for key, value in values.items()}
    return {key: view_pb2.Field(raw=value, value=value) for key, value in encoded.items()}


def overlapping_secrets(size):
    """Secrets of many lengths that begin alike, and then a text that each fits everywhere."""
    secrets = " ".join(f"password={'a' * length}" for length in range(8, 129))
    return f"{secrets} ".ljust(size, "a")


def plain_text(address, scale):
    text = "Answer in at most 16 words, as a friendly assistant would: {{ message }}. " * 500
    return lambda: declare(address, declaration("a", x=(text * scale)[: 30_000 * scale]))


def many_secrets(address, scale):
    return _refused(address, declaration("a", x=overlapping_secrets(30_000 * scale)), "secret")


def near_misses(address, scale):
    """The slowest of 7,000 `patterns` that hold no secret."""
    return lambda: declare(address, declaration("a", x="a://" * 7500 * scale + " @"))


def many_headers_under_a_long_key(address, scale):
    headers = {"k" * 15_000 * scale: ["a"] * 1500 * scale}
    return lambda: declare(address, declaration("a", headers=headers))


def keys_that_hash_alike(address, scale):
    declared = declaration("a", x={})
    for number in range(9, 1800 * scale):
        declared.require["x"].map_value.items.add(key=encode_value(number * (2**61 - 1)))
    return _refused(address, declared, "can be declared")


def misspelt_fields(address, scale):
    boot(address, "a/0", fields=fields_of(**{f"enable_this_{n}": 0 for n in range(500 * scale)}))
    declared = declaration("a", **{f"enable_that_{n}": 0 for n in range(250 * scale)})
    return _refused(address, declared, "did you mean")


def a_long_list_for_a_wide_type(address, scale):
    options = [encode_value(-number) for number in range(1, 5000 * scale)]
    item = {
        "name": "union",
        "arguments": [{"name": "literal", "options": options}, {"name": "int"}],
    }
    rules = {"x": {"type": {"name": "list", "arguments": [item]}}}
    boot(address, "a/0", fields=fields_of(x=[]), acceptance={"fields": rules})
    return lambda: declare(address, declaration("a", x=[1] * 3000 * scale))


def many_fields_over_a_long_history(address, scale):
    values = {f"x{number}": 1 for number in range(250 * scale)}
    history = [{"origin": "ORIGIN_ENGINE", "source": "rule"}] * 500 * scale
    boot(address, "a/0", fields=fields_of(**dict.fromkeys(values, 0)), history=history)
    return lambda: declare(address, declaration("a", **values))


def secrets_that_a_restart_would_change(address, scale):
    """They were the engine's own, so no launcher was refused for them."""
    secrets = {f"x{length}": f"password={'a' * length}b" for length in range(28, 28 + 25 * scale)}
    texts = {f"y{number}": "a" * 50_000 for number in range(2 * scale)}
    boot(address, "a/0", fields=fields_of(**secrets, **texts))
    declare(address, declaration("a", **dict.fromkeys(secrets, "")))
    send(address, rpc.REPORT_EXIT, name="a/0", incarnation="one")
    return lambda: send(address, rpc.ATTACH, name="a/0", incarnation="two")


def a_dry_run_after_thousands(address, scale):
    """Each name below is covered by all the sources above."""
    above = [declaration("a", f"s{number}", x=1) for number in range(150 * scale)]
    below = [declaration(f"a/b/{number}", "t", x=2) for number in range(850 * scale)]
    declared = declaration("a/b", x=1)
    return lambda: send(address, rpc.PREVIEW, declaration=declared, after=[*above, *below])


def many_clashes_with_a_long_value(address, scale):
    below = [declaration(f"a/{number}", "t", x=Untyped("[]")) for number in range(250 * scale)]
    declared = declaration("a", x=Untyped(json.dumps([1] * 3000 * scale)))
    return lambda: send(address, rpc.PREVIEW, declaration=declared, after=below)


def many_sources_with_many_fields(address, scale):
    """As many fields as may cover one name."""
    values = dict.fromkeys((f"x{number}" for number in range(88)), 1)
    for number in range(15 * scale):
        declare(address, declaration("a", f"s{number}", **values), force=True)
    boot(address, "a/0", fields=fields_of(**dict.fromkeys(values, 0)))
    return _refused(address, declaration("a", **dict.fromkeys(values, 2)), "disagree")


def _refused(address, declared, why):
    def request():
        try:
            declare(address, declared)
        except LaunchlinkError as error:
            assert why in str(error), error
        else:
            raise AssertionError("it was not refused")

    return request


# These spend their time inside single calls, such as a pattern's.
TEXTS = [many_secrets, near_misses, many_headers_under_a_long_key, keys_that_hash_alike]
# Each has two sizes, which a careless loop would multiply.
PRODUCTS = [
    misspelt_fields,
    a_long_list_for_a_wide_type,
    many_fields_over_a_long_history,
    secrets_that_a_restart_would_change,
    a_dry_run_after_thousands,
    many_clashes_with_a_long_value,
    many_sources_with_many_fields,
]
