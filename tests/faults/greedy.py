"""A tenant that takes all that it can, under ever new names."""

import os
import secrets

import grpc

from launchlink import Client, Credentials, LaunchlinkError, require
from launchlink.wire import rpc
from launchlink.wire.dialer import CHANNEL_OPTIONS
from launchlink.wire.status import decode_error

TOKEN = "of-the-greedy-tenant"
CAPACITY = 32  # MiB. It fills its share within seconds.


def grabs(chance):
    """Makes one attempt for each item, which is the name of its refusal, or "done"."""
    client = Client(credentials=Credentials(token=TOKEN), timeout=2)
    channels = [grpc.insecure_channel(a, CHANNEL_OPTIONS) for a in client.address.split(",")]
    while True:
        name, luck = f"greedy/{secrets.token_hex(4)}", chance.random()
        try:
            if luck < 0.6:
                _boot(chance.choice(channels), name, chance)
            else:
                wants = require(x=os.urandom(50_000).hex())
                client.declare(name if luck < 0.8 else "greedy/again", wants, source="greedy")
            yield "done"
        except grpc.RpcError as failure:
            yield type(decode_error(failure, "")).__name__
        except LaunchlinkError as error:
            yield type(error).__name__


def _boot(channel, name, chance):
    """One that stays ready holds its part of the share until its lease runs out."""
    engine, bearer = {"name": name, "incarnation": "one"}, [("authorization", f"Bearer {TOKEN}")]
    rpc.ATTACH.start(channel, rpc.ATTACH.request(**engine, launch_id=name), 2, bearer)
    state = {"phase": chance.choice(["PHASE_READY", "PHASE_READY", "PHASE_FAILED"])}
    report = rpc.REPORT.request(**engine, sequence=1, state=state)
    report.resolution.fields["x"].raw.bytes_value = os.urandom(
        chance.choice([0, 1_000_000, 1_000_000])
    )
    rpc.REPORT.start(channel, report, 2, bearer)
