import pytest

from launchlink import Declaration, ForwardPassMetrics, InvalidInput, Snapshot, prefer, require
from launchlink.model.names import covers, fill
from launchlink.model.precedence import clashes
from launchlink.model.values import Untyped


def at(name, source, *wants):
    return Declaration.of(name, source, wants)


@pytest.mark.parametrize("name", ["", "/a", "a/", "a//b", "a b", "a/../b", "é", "a\n", "a" * 513])
def test_malformed_names_are_refused(name):
    with pytest.raises(InvalidInput, match="name"):
        at(name, "source")


def test_names_cover_by_whole_segments():
    assert covers("prod/decode", "prod/decode/0")
    assert not covers("prod/decode", "prod/decode2")


def test_placeholders_come_from_the_environment():
    assert fill("prod/{POD_NAME}", {"POD_NAME": "pod-3"}) == "prod/pod-3"
    with pytest.raises(InvalidInput, match="POD_NAME"):
        fill("prod/{POD_NAME}", {})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [require(page_size=1), prefer(page_size=1)], "both required and preferred"),
        (lambda: [require(page_size=1), require(**{"page-size": 2})], "declared twice"),
        (lambda: [require(**{"page size": 1})], "bad field name"),
        (lambda: [require(load_format=dict)], "only null"),
        (lambda: [require(big="x" * 200_000)], "128 KiB"),
        (lambda: [require(api_key="S3CRET")], "secret"),
        (lambda: [require(options=Untyped('{"password": "S3CRET"}'))], "secret"),
        (lambda: [require(url="https://me:S3CRET@host")], "secret"),
        (lambda: [ForwardPassMetrics("a"), ForwardPassMetrics("b")], "declared twice"),
        (lambda: [ForwardPassMetrics(7)], "worker_id must be text"),
        (lambda: [Snapshot], "Snapshot()"),
        (lambda: [{"page_size": 1}], "cannot declare a dict"),
    ],
)
def test_bad_declarations_are_refused_without_quoting_values(make, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        at("a", "source", *make())
    assert "S3CRET" not in str(refusal.value)


def test_a_declaration_keeps_its_own_copy():
    sizes = [1]
    declaration = at("a", "source", require(sizes=sizes))
    sizes.append(2)
    assert declaration.require == {"sizes": [1]}


FLEET = at("prod", "a", require(page_size=64))
CANARY = at("prod/canary", "a", require(page_size=32))


@pytest.mark.parametrize(
    ("existing", "new", "clashing"),
    [
        ([FLEET], at("prod/0", "b", require(page_size=32)), ["prod"]),
        ([CANARY], at("prod", "b", require(page_size=64)), ["prod/canary"]),
        ([FLEET], at("prod", "b", require(page_size=64.0)), []),
        ([FLEET], at("prod", "b", require(page_size=Untyped("64"))), []),
        ([at("p", "a", require(x=Untyped("0.5")))], at("p", "b", require(x=Untyped("0.50"))), []),
        ([FLEET], at("prod", "b", prefer(page_size=32)), []),
        ([FLEET], at("prod2", "b", require(page_size=32)), []),
        ([FLEET], at("prod", "a", require(page_size=32)), []),
        ([FLEET], CANARY, []),
        # Only what a source really wants at a name can clash there.
        ([FLEET, CANARY], at("prod/canary", "b", require(page_size=32)), []),
        ([FLEET, CANARY], at("prod", "b", require(page_size=64)), ["prod/canary"]),
        # Dropping the canary's value would uncover the fleet's.
        (
            [FLEET, CANARY, at("prod/canary", "b", require(page_size=32))],
            at("prod/canary", "a"),
            ["prod/canary"],
        ),
        ([at("p", "a", ForwardPassMetrics("1"))], at("p", "b", ForwardPassMetrics()), []),
        ([at("p", "a", ForwardPassMetrics("1"))], at("p", "b", ForwardPassMetrics("2")), ["p"]),
    ],
)
def test_clashes(existing, new, clashing):
    assert [clash.theirs.name for clash in clashes(new, existing)] == clashing
