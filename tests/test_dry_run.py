"""A dry run ends as the declaration then does."""

import json

import pytest

from launchlink import Declaration, InvalidInput, prefer, require
from tests.commands import launchlink


def fill_the_sources(client):
    for number in range(64):
        client.declare("p", prefer(x=number), source=f"s{number}")
    return prefer(x=0)


def fill_the_size(client):
    want = prefer(x="a long text " * 8000)
    with pytest.raises(InvalidInput):
        for number in range(64):
            client.declare("p", want, source=f"s{number}")
    return want


@pytest.mark.parametrize(
    ("fill", "limit"), [(fill_the_sources, "at most 64 sources"), (fill_the_size, "too large")]
)
def test_it_meets_the_limits_that_a_declaration_meets(client, fill, limit):
    listing = json.dumps(Declaration.of("p", "last", [fill(client)]).to_json())
    dry, real = (
        launchlink("declare", "-f", "-", *options, input=listing, status=2).stderr
        for options in (["--dry-run"], [])
    )
    assert dry == real
    assert limit in dry


def at(source, *wants):
    return Declaration.of("p", source, wants)


@pytest.mark.parametrize(
    ("wanted", "status"),
    [
        ([at("a", require(x=2)), at("b", require(x=2))], 0),
        ([at("b", require(y=1)), at("c", require(y=2))], 1),
        ([at(f"s{number}", prefer(y=number)) for number in range(64)], 2),
    ],
    ids=["one makes way for the next", "two disagree", "too many together"],
)
def test_each_declaration_of_a_file_meets_the_earlier_ones(client, wanted, status):
    client.declare("p", require(x=1), source="a")
    listing, before = json.dumps([each.to_json() for each in wanted]), client.history()
    launchlink("declare", "-f", "-", "--dry-run", input=listing, status=status)
    assert client.history() == before
    launchlink("declare", "-f", "-", input=listing, status=status)
