"""The service where nothing can be written but its store's folder, as in the Helm chart."""

import contextlib
import random
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from launchlink import Client, prefer, require
from launchlink.testing import ScriptedEngine
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.values import encode_value
from tests.support import LAUNCHLINK, service_process, until

# Permissions would not stop root, so this remounts everything, in a namespace of its own.
READ_ONLY_BUT = """
mount --bind "$0" "$0" || exit
findmnt --noheadings --list --output TARGET | grep -vxF "$0" |
  while read -r place; do mount -o remount,bind,ro "$place" 2>/dev/null; done
exec "$@"
"""
TUNING = {f"tuning_field_{number}": number for number in range(20)}
# Thirty of these outgrow the 2 MB that SQLite holds before it opens a temporary file.
INCOMPRESSIBLE = random.Random(0).randbytes(100_000).hex()


@pytest.fixture
def confined(folder):
    """The launchlink command, able to write only in `folder`."""
    within = ["unshare", "--mount", "--map-root-user", "sh", "-c", READ_ONLY_BUT, folder]
    if subprocess.run([*within, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    probe = [*within, sys.executable, "-c", "import tempfile; tempfile.gettempdir()"]
    assert b"No usable temporary directory" in subprocess.run(probe, capture_output=True).stderr
    return [*within, *LAUNCHLINK]


def test_one_declaration_makes_a_whole_fleet_stale(folder, confined):
    with contextlib.ExitStack() as stack:
        service = stack.enter_context(service_process(folder, program=confined))
        client = stack.enter_context(Client(service.address))
        env = client.declare("prod", prefer(**TUNING), source="tuner").env
        for number in range(64):
            engine = ScriptedEngine(env | {"LAUNCHLINK_ENGINE": f"prod/{number}"}, defaults=TUNING)
            stack.enter_context(engine).ready()
        client.declare("prod", require(page_size=8), source="planner", next_start=True)
        until(lambda: sum(view.stale for view in client.list(summary=True)) == 64)


def test_a_large_store_of_format_1_is_converted_and_purged(folder, confined):
    with contextlib.closing(sqlite3.connect(folder / "store.db")) as store, store:
        store.executescript((Path(__file__).parent / "stores" / "format-1.sql").read_text())
        response = pb.GetResponse.FromString(
            store.execute("SELECT view FROM engines").fetchone()[0]
        )
        response.view.state.phase = "PHASE_STOPPED"
        response.view.resolution.fields["large"].raw.text_value = INCOMPRESSIBLE
        for number in range(30):
            response.view.name = name = f"large/{number}"
            row = name, response.SerializeToString()
            store.execute("INSERT INTO engines VALUES (?, 1, strftime('%s'), ?)", row)
        key = {"api_key": encode_value("S3CRET-of-old")}
        old = pb.DeclareRequest(declaration={"name": "old", "source": "s", "require": key})
        row = [old.declaration.SerializeToString()]
        store.execute("INSERT INTO declarations VALUES ('old', 's', 2, ?)", row)
    with service_process(folder, program=confined) as service, Client(service.address) as client:
        assert [view.raw["large"] for view in client.list("large")] == [INCOMPRESSIBLE] * 30
        client.withdraw("old", source="s")  # Its secret then leaves the file, by a VACUUM.
        until(lambda: any(line.split()[1] == "scrubbed" for line in service.log))
