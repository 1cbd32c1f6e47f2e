"""Tokens, roles and names."""

import os

import pytest

from launchlink import AccessDenied, AsyncClient, Client, Credentials, InvalidInput, require
from launchlink.model.errors import LaunchlinkError, Unauthenticated
from launchlink.service import Security, Service
from launchlink.service.security.access import read_tokens
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from launchlink.wire.credentials import pems_for
from launchlink.wire.v1 import service_pb2
from tests.commands import launchlink
from tests.support import EXAMPLE_ENGINE, PATIENCE, call, process, service_process, until, watching

TOKENS = {name: f"S3CRET-{name:-<16}" for name in ("launcher", "engine", "reader", "root")}
FILE = f"""# caller  role  names  token
launcher  launcher         prod          {TOKENS["launcher"]}
engine    engine           prod          {TOKENS["engine"]}
reader    reader           prod/a,other  {TOKENS["reader"]}  # The router.
root      launcher,engine  *             {TOKENS["root"]}
"""
ENGINE = {"name": "NAME", "incarnation": "one"}
CALLS = {
    rpc.PREVIEW: ("launcher", {"declaration": {"name": "NAME", "source": "s"}}),
    rpc.LIST_HISTORY: ("launcher reader", {"name": "NAME"}),
    rpc.GET_PAST: ("launcher reader", {"name": "NAME"}),
    rpc.GET_REVISION: ("launcher", {}),
    rpc.DECLARE: ("launcher", {"declaration": {"name": "NAME", "source": "s"}}),
    rpc.WITHDRAW: ("launcher", {"name": "NAME", "source": "s"}),
    rpc.REPORT_EXIT: ("launcher", ENGINE),
    rpc.ATTACH: ("engine", ENGINE),
    rpc.REPORT: ("engine", {**ENGINE, "sequence": 1}),
    rpc.SESSION: ("engine", ENGINE),
    rpc.RENEW: ("engine", ENGINE),
    rpc.GET: ("launcher reader", {"name": "NAME"}),
    rpc.WATCH: ("launcher reader", {"name": "NAME", "once": True}),
    rpc.LIST_DECLARATIONS: ("launcher reader", {"name": "NAME"}),
}


@pytest.fixture
def service(folder):
    (folder / "tokens").write_text(FILE)
    with service_process(folder, "--tokens", folder / "tokens", listen="127.0.0.1:0") as started:
        yield started
    assert "S3CRET" not in "".join(started.log)
    assert "Traceback" not in "".join(started.log)


def as_(name):
    return Credentials(token=TOKENS[name])


def start_engine(service, name):
    env = {"ADDRESS": service.address, "ENGINE": name, "TOKEN": TOKENS["root"]}
    return ScriptedEngine({f"LAUNCHLINK_{key}": value for key, value in env.items()})


def logged(service, text):
    return sum(text in line for line in service.log)


def test_each_rpc_checks_the_token_its_role_and_its_names(service):
    def refusal(method, token, name):
        def named(fields):
            return {
                k: name if v == "NAME" else named(v) if isinstance(v, dict) else v
                for k, v in fields.items()
            }

        try:
            call(service.address, method, token, **named(CALLS[method][1]))
        except LaunchlinkError as error:
            return type(error) if isinstance(error, AccessDenied) else None

    (schema,) = service_pb2.DESCRIPTOR.services_by_name.values()
    assert {method.name for method in CALLS} == set(schema.methods_by_name)
    for method, (roles, fields) in CALLS.items():
        for token in (None, "not-a-known-token"):
            assert refusal(method, token, "prod/a") is Unauthenticated
        for role in ("launcher", "engine", "reader"):
            expected = None if role in roles else AccessDenied
            assert refusal(method, TOKENS[role], "prod/a") is expected, (method.name, role)
            if fields:
                assert refusal(method, TOKENS[role], "prod2/a") is AccessDenied


def test_watches_and_listings_hold_only_what_the_token_covers(service):
    def make(names):
        for name in names:
            root.declare(name, source="s")
            start_engine(service, name).fail("to have a view")

    with (
        Client(service.address, credentials=as_("root")) as root,
        Client(service.address, credentials=as_("reader")) as reader,
    ):
        make(["prod", "prod/a/0", "prod/ab", "secret"])
        assert [view.name for view in reader.list()] == ["prod/a/0"]
        assert [declared.name for declared in reader.declarations("prod")] == ["prod/a/0"]
        with watching(service.address, credentials=as_("reader")) as next_view:
            assert next_view().name == "prod/a/0"
            make(["prod/b", "other/0"])
            assert next_view().name == "other/0"


async def test_a_revoked_tokens_watch_ends_and_the_others_go_on(service, folder):
    start_engine(service, "prod/a/0").fail("to have a view")
    with watching(service.address, credentials=as_("launcher")) as next_view:
        async with AsyncClient(service.address, credentials=as_("reader")) as reader:
            views = reader.watch()
            await anext(views)
            (folder / "tokens").write_text(FILE.replace("\nreader", "\n# reader"))
            with pytest.raises(AccessDenied, match="revoked"):
                await anext(views)
        start_engine(service, "prod/a/1").fail("to have a view")
        next_view(lambda view: view.name == "prod/a/1")
    assert logged(service, 'refused method="Watch" caller="reader"')
    assert not logged(service, 'caller="launcher"')


def test_a_token_rotates_under_a_live_engine_and_watch(service, folder):
    (mine := folder / "mine").write_text(f"\ufeff{TOKENS['root']}\r\n")
    env = {"ADDRESS": service.address, "ENGINE": "a", "TOKEN_FILE": str(mine)}
    with (
        ScriptedEngine({f"LAUNCHLINK_{key}": value for key, value in env.items()}) as engine,
        watching(service.address, credentials=Credentials(token_file=mine)) as next_view,
    ):
        engine.ready()
        next_view()
        mine.write_text("")  # As a shell leaves it, until the command that fills it is done.
        (folder / "tokens").write_text("root reader,engine * S3CRET-the-next-token")
        until(lambda: logged(service, "reloaded"))
        mine.write_text("S3CRET-the-next-token")
        engine.standby()
        next_view(lambda view: view.phase == "standby")


def test_a_broken_file_leaves_the_last_good_one_in_force(service, folder):
    (folder / "tokens").write_text(f"{TOKENS['root']} root * launcher\n")
    until(lambda: logged(service, "not-reloaded"))
    with Client(service.address, credentials=as_("reader")) as reader:
        assert reader.list() == []


def test_an_engine_that_is_denied_stops_at_once_and_shows_no_token(service):
    env = {"ADDRESS": service.address, "ENGINE": "prod/0", "TOKEN": TOKENS["reader"]}
    env = {**os.environ, **{f"LAUNCHLINK_{key}": value for key, value in env.items()}}
    with process(EXAMPLE_ENGINE, env={**env, "LAUNCHLINK_TIMEOUT": "999"}) as engine:
        said = "".join(engine.communicate(timeout=PATIENCE))
    assert "this needs the role engine, and reader has reader" in said
    assert "S3CRET" not in said + repr(as_("reader"))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({}, "needs a token"),
        ({"LAUNCHLINK_TOKEN": "S3CRET with a space"}, "the token must be"),
        ({"LAUNCHLINK_TOKEN_FILE": "S3CRET-in-the-wrong-place"}, "cannot read the token file"),
        ({"LAUNCHLINK_TOKEN": TOKENS["root"], "LAUNCHLINK_TLS_CA": __file__}, "TLS CA file"),
    ],
)
def test_a_command_says_what_is_wrong_with_its_credentials(service, env, message):
    ended = launchlink("list", "--address", service.address, status=1, env={**os.environ, **env})
    assert message in ended.stderr
    assert "S3CRET" not in ended.stderr


def test_the_log_names_the_caller_and_keeps_text_on_one_line(service):
    with Client(service.address, credentials=as_("launcher")) as client:
        client.declare("prod", require(page_size=16), source="dynamo")
    with pytest.raises(InvalidInput):
        call(service.address, rpc.GET, TOKENS["reader"], name="a\n\x1b[2J\u2028\x9bforged")
    until(lambda: len(service.log) == 2)
    assert 'declared caller="launcher" name="prod" source="dynamo"' in service.log[0]
    assert 'refused method="Get" caller="reader" peer="ipv4:127.0.0.1' in service.log[1]
    assert service.log[1].isascii() and service.log[1][:-1].isprintable()


def test_a_file_as_people_save_it_gives_the_same_grants(folder):
    (folder / "clean").write_text(FILE)
    (folder / "saved").write_text("\ufeff" + FILE.replace("  ", "\t").strip(), newline="\r\n")
    assert read_tokens(folder / "saved") == read_tokens(folder / "clean")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a reader S3CRET-0123456789", "found 3 words"),
        ("a reader prod, other S3CRET-0123456789", "found 5 words"),
        ("a reader * S3CRET", "a token is 16"),
        ("a reader * S3CRET-0123456789#rest", "a token is 16"),
        ("a S3CRET-0123456789 * S3CRET-0123456789", "a role is one of"),
        ("a reader S3CRET/* S3CRET-0123456789", "names such as"),
        (f"a reader * {TOKENS['root']}", "same token"),
    ],
)
def test_a_bad_line_is_named_but_not_quoted(folder, line, message):
    (folder / "tokens").write_text(FILE + line)
    with pytest.raises(InvalidInput, match=f"line 6: .*{message}") as refusal:
        read_tokens(folder / "tokens")
    assert "S3CRET" not in str(refusal.value)


def test_plaintext_beyond_loopback_must_be_asked_for():
    """Nothing is bound here: a service listens only once it is entered."""
    for address in ("0.0.0.0:7070", "[::]:7070", "localhost.example:7070"):
        with pytest.raises(InvalidInput, match="unencrypted"):
            Service(address, security=Security(tokens="tokens"))
        with pytest.raises(InvalidInput, match="TCP needs"):
            Service(address, security=Security(plaintext=True))
        Service(address, security=Security(tokens="tokens", plaintext=True))
        assert pems_for(as_("root"), address) is not None
        assert pems_for(Credentials(plaintext=True), address) is None
