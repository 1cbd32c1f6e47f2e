"""Seeded messages in which each part is of the right type, and few make sense."""

from google.protobuf.descriptor import FieldDescriptor as Field

from launchlink.wire.v1 import value_pb2

KEYS = ["x", "y", "page_size", "tp_size", "kv_cache_dtype", "disaggregation_mode", "snapshot"]
_TYPES = [*["union", "literal", "list", "map"] * 2, "null", "int", "float", "text", "any", "object"]
_ODD = ["", "a b", "[/red]", "\x1b]0;\x07\n\0", "é" * 200, "9" * 5000, "{0}%s", "password=hunter22"]
# What gives a text a meaning, by the name of the field that holds it.
_TEXTS = {
    "name": ["fleet", "fleet/0"],
    "source": ["s", "t", "operator"],
    "kind": ["sglang", "vllm"],
    "role": ["prefill", "decode", "aggregated"],
    "mode": ["enforce", "outside"],
    "feature": ["", "snapshot", "kv_events"],
    "code": ["not_allowed", "contradiction", "unknown_feature"],
    "endpoint": ["tcp://h:1", "ipc://\0", "tcp://[:٣"],
    "replay_endpoint": ["tcp://h:1"],
    "big_int_value": ["1" + "0" * 400, "-1", "1_0", "x"],
    "untyped_value": ["1", "1e999", "nan", "null", "[[]]", '{"a": NaN}', '["\\ud800"]', "[" * 999],
}
_SCALARS = {
    Field.TYPE_BOOL: [False, True],
    Field.TYPE_BYTES: [b"", b"\xff", b'["\xff"]'],
    Field.TYPE_DOUBLE: [float("nan"), float("inf"), -0.0, 1e308, 1.0],
    Field.TYPE_UINT32: [1, 1, 2, 16, 2**32 - 1],
    Field.TYPE_UINT64: [1, 16, 253_402_300_800_000, 2**32 - 1],
    Field.TYPE_SINT64: [0, 1, 16, -(2**63), 2**63 - 1],
    Field.TYPE_ENUM: [1, 2, 3, 4],
}
_RARE = {
    Field.TYPE_STRING: _ODD,
    Field.TYPE_UINT32: [0],
    Field.TYPE_UINT64: [0, 2**63, 2**64 - 1],
    Field.TYPE_ENUM: [0, 99, -1],
}


def odd(message, chance, depth=0):
    message.SetInParent()
    fields = list(message.DESCRIPTOR.fields)
    if isinstance(message, value_pb2.Value):
        if chance.random() < 0.01:
            return nested(message, chance.choice([14, 44, 47, 48]))
        fields = [chance.choice(fields)]
    for field in fields:
        held = getattr(message, field.name)
        count = chance.randint(0, 3 if depth < 5 else 1) if depth < 9 else 0
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_messages = field.message_type.fields_by_name["value"].message_type
            for key in chance.sample(KEYS, count * 2) + chance.sample(_ODD, chance.random() < 0.05):
                if of_messages:
                    odd(held[key], chance, depth + 1)
                else:
                    held[key] = chance.choice([*_ODD, "why"])
        elif hasattr(held, "add"):
            for _ in range(count):
                odd(held.add(), chance, depth + 1)
        elif hasattr(held, "append"):
            held.extend(_scalar(field, chance) for _ in range(count))
        elif field.message_type:
            if count or len(fields) == 1:
                odd(held, chance, depth + 1)
        else:
            setattr(message, field.name, _scalar(field, chance))
    return message


def nested(value, lists):
    """So many lists in one another, of which the innermost is empty."""
    inner = value
    for _ in range(lists - 1):
        inner = inner.list_value.items.add()
    inner.list_value.SetInParent()
    return value


def _scalar(field, chance):
    if field.type in _RARE and chance.random() < 0.03:
        return chance.choice(_RARE[field.type])
    if field.type != Field.TYPE_STRING:
        return chance.choice(_SCALARS[field.type])
    if field.full_name.endswith(".Type.name"):
        return chance.choice(_TYPES)
    return chance.choice(_TEXTS.get(field.name, [*KEYS[:3], chance.choice(_ODD)]))
