"""The channel from an engine's workers, in a temporary folder that others use too."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from examples.engine import PIPELINE, Args
from launchlink import MetricsSource
from launchlink.engine import Engine
from launchlink.runtime.workers import private_folder
from launchlink.runtime.workers.mailbox import Mailbox, post
from tests.support import EXAMPLE_ENGINE, PATIENCE, process, service_process, until


@pytest.fixture
def temporary(folder, monkeypatch):
    (path := folder / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return path


@pytest.fixture
def engine(client, temporary):
    with Engine(PIPELINE, Args(), environment=client.declare("a", source="s").env) as started:
        started.publish()
        (started.folder,) = temporary.iterdir()
        yield started


def a_childs_change_arrives(engine, client):
    version = os.urandom(4).hex()
    pickle.loads(pickle.dumps(engine.publish())).override("child", weight_version=version)
    return until(lambda: client.get("a").fields.get("weight_version") == version, 10)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_it_survives_a_cleaner(engine, client, temporary):
    for _ in range(3):
        shutil.rmtree(temporary, ignore_errors=True)
        assert a_childs_change_arrives(engine, client)
    engine.end()
    assert list(temporary.iterdir()) == []


def test_a_socket_that_a_cleaner_removed_leaves_the_view(engine, client):
    (engine.folder / "metrics.0").touch()
    engine.ready(metrics=[MetricsSource(0, f"ipc://{engine.folder}/metrics.0")])
    assert a_childs_change_arrives(engine, client) and client.get("a").metrics
    shutil.rmtree(engine.folder)
    until(lambda: not client.get("a").metrics)
    assert "no metrics of rank 0" in client.get("a").notices[0]


@pytest.mark.parametrize("content", [b"", b"not a pickle", b"cno_such_module\nname\n."])
def test_a_bad_message_spoils_only_itself(engine, client, content):
    (engine.folder / "draft").write_bytes(content)
    (engine.folder / "draft").rename(engine.folder / "0.mail")
    assert a_childs_change_arrives(engine, client)
    (notice,) = client.get("a").notices
    assert "a worker's message was dropped" in notice


@pytest.mark.parametrize("planted", ["open to all", "a link", "another user's"])
def test_after_a_restore_it_reads_no_folder_that_others_can_write(engine, client, folder, planted):
    if planted == "another user's" and os.geteuid():
        pytest.skip("only root can make another user's folder")
    engine.detach()
    shutil.rmtree(engine.folder)
    theirs = folder / "theirs" if planted == "a link" else engine.folder
    theirs.mkdir(mode=0o700)
    (theirs / "0.mail").write_bytes(pickle.dumps(Trap(folder / "unpickled")))
    if planted == "a link":
        engine.folder.symlink_to(theirs)
    elif planted == "open to all":
        theirs.chmod(0o777)
    else:
        os.chown(theirs, 12345, 12345)
    engine.restored()
    engine.flush()
    assert a_childs_change_arrives(engine, client)
    engine.end()
    assert not (folder / "unpickled").exists()
    assert [path.name for path in theirs.iterdir()] == ["0.mail"]


def test_the_next_boot_removes_only_what_killed_engines_left(engine, client, temporary):
    def start(name):
        return Engine(PIPELINE, Args(), environment=client.declare(name, source="s").env)

    with start("checkpointed") as checkpointed:
        checkpointed.publish()
        checkpointed.detach()
        in_use = set(temporary.iterdir())
        with process(EXAMPLE_ENGINE, env=os.environ | client.declare("killed", source="s").env):
            client.ready("killed", timeout=PATIENCE)
        assert set(temporary.iterdir()) > in_use
        with start("next") as following:
            following.publish()
        assert set(temporary.iterdir()) == in_use


def test_it_goes_on_when_even_the_notice_of_a_bad_message_fails(temporary):
    heard = []

    def deliver(message):
        if message != "good":
            raise ValueError
        heard.append(message)

    box = Mailbox(deliver, threading.RLock())
    post(box.name, "bad")
    post(box.name, "good")
    box.start()
    try:
        until(lambda: heard)
    finally:
        box.close()


def test_another_boot_never_takes_a_new_folder_for_abandoned(temporary, monkeypatch):
    lock = private_folder.lock

    def after_another_boot(descriptor):
        monkeypatch.setattr(private_folder, "lock", lock)
        private_folder.remove_abandoned()
        return lock(descriptor)

    monkeypatch.setattr(private_folder, "lock", after_another_boot)
    box = Mailbox(print, threading.RLock())
    assert list(temporary.iterdir()) == [box.name]


def test_an_engine_that_is_signalled_while_it_ends_still_exits_and_cleans_up(folder, temporary):
    program = """if True:
        import signal, sys
        from examples.engine import PIPELINE, Args, Engine
        signal.signal(signal.SIGALRM, lambda *_: sys.exit())
        with Engine(PIPELINE, Args()) as engine:
            engine.publish()
            print(engine.flush(), flush=True)
            sys.stdin.read()
            signal.alarm(1)  # Its last report waits 2 s for the frozen service.
    """
    with service_process(folder) as service:
        env = os.environ | {"LAUNCHLINK_ENGINE": "a", "LAUNCHLINK_ADDRESS": service.address}
        with process([sys.executable, "-c", program], env=env, stdin=subprocess.PIPE) as engine:
            assert engine.stdout.readline().strip() == "True"
            service.send_signal(signal.SIGSTOP)
            try:
                engine.communicate(timeout=PATIENCE)
            finally:
                service.send_signal(signal.SIGCONT)
    assert (engine.returncode, list(temporary.glob("launchlink-engine-*"))) == (0, [])
