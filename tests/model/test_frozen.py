"""Each test runs on the standard decorator too, which is what it holds ours against."""

import copy
import dataclasses
import inspect
import typing
from dataclasses import field
from types import SimpleNamespace

import pytest

from launchlink.model import frozen


@pytest.fixture(params=[dataclasses.dataclass, frozen.dataclass], ids=["standard", "ours"])
def kinds(request):
    dataclass = request.param

    @dataclass(frozen=True)
    class Base:
        kind: typing.ClassVar[str] = "base"
        size: "int"
        tags: list = field(default_factory=list, compare=False)
        token: str = field(default="secret", repr=False)

        def __post_init__(self):
            if self.size < 0:
                raise ValueError("negative")

    @dataclass(frozen=True, kw_only=True)
    class Heir(Base):
        name: str

    @dataclass(frozen=True)
    class Empty:
        pass

    @dataclass(frozen=True)
    class Lenient:
        size: int

        def __eq__(self, other):
            return True

    return SimpleNamespace(Base=Base, Heir=Heir, Empty=Empty, Lenient=Lenient)


def test_it_is_built_from_its_fields(kinds):
    heir = kinds.Heir(1, name="n")
    assert dataclasses.asdict(heir) == {"size": 1, "tags": [], "token": "secret", "name": "n"}
    assert heir.tags is not kinds.Base(1).tags
    assert list(inspect.signature(kinds.Heir).parameters) == ["size", "tags", "token", "name"]
    assert typing.get_type_hints(kinds.Heir.__init__)["size"] is int
    assert kinds.Heir.__match_args__ == ("size", "tags", "token")
    with pytest.raises(TypeError, match=r"Heir.__init__\(\) takes from 2 to 4 positional"):
        kinds.Heir(1, [], "t", "n")
    with pytest.raises(ValueError, match="negative"):
        dataclasses.replace(heir, size=-1)


def test_it_is_equal_to_one_of_its_class_with_the_same_compared_fields(kinds):
    one = kinds.Base(1, ["a"])
    assert len({one, kinds.Base(1, ["b"]), copy.deepcopy(one), kinds.Empty(), kinds.Empty()}) == 2
    assert one not in (kinds.Base(2), kinds.Base(1, token=""), kinds.Heir(1, name=""), None)
    assert kinds.Lenient(1) == kinds.Lenient(2)
    assert hash(kinds.Lenient(1)) == hash(kinds.Lenient(1))


def test_its_repr_leaves_out_what_is_marked(kinds):
    assert repr(kinds.Heir(1, name="n")).endswith(".Heir(size=1, tags=[], name='n')")


def test_it_cannot_be_changed_and_nor_can_a_users_heir(kinds):
    @dataclasses.dataclass(frozen=True)
    class Theirs(kinds.Base):
        extra: int = 0

    for record in (kinds.Base(1), kinds.Heir(1, name="n"), Theirs(1, extra=2)):
        with pytest.raises(dataclasses.FrozenInstanceError):
            record.size = 2
        with pytest.raises(dataclasses.FrozenInstanceError):
            del record.size
