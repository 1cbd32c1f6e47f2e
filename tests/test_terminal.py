import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from launchlink import prefer
from launchlink.testing import ScriptedEngine
from tests.commands import at_terminal, launchlink, terminal

COLOUR = re.compile(r"\x1b\[[\d;]*3\dm")


@pytest.fixture
def engine(client):
    launch = client.declare("prod/decode/pod-0", prefer(page_size=16), source="planner")
    with ScriptedEngine(launch.env, flags={"tp_size": 2}, defaults={"untouched": 1}) as started:
        started.resolve(page_size=64)
        yield started


def test_list_is_a_table_at_a_terminal_and_json_lines_in_a_pipe(engine):
    engine.ready()
    assert COLOUR.search(shown := at_terminal("list"))
    assert "1 overridden" in shown
    assert not COLOUR.search(at_terminal("list", NO_COLOR="1"))
    (line,) = launchlink("list").stdout.splitlines()
    assert json.loads(line)["kv"]["page_size"] == 64


def test_a_narrow_terminal_loses_columns_and_not_names(engine):
    engine.ready()
    lines = re.sub(r"\x1b\[[\d;]*m", "", at_terminal("list", columns=40)).splitlines()
    headers, row = (line.split() for line in lines)
    assert headers == ["NAME", "PHASE", "AGE", "BLOCK"]
    assert re.fullmatch(r"prod/decode/pod-0 ready \d+s 64", " ".join(row))


def test_watch_redraws_its_table(engine):
    with terminal("watch") as read:
        assert "PHASE" in read("resolved")
        engine.ready()
        assert "\x1b[1A" in read("ready")  # The cursor went back up.


def test_get_leads_with_receipts_and_kv_and_leaves_out_defaults(engine):
    engine.ready()
    shown = launchlink("get", "prod/decode/pod-0").stdout
    marks = [shown.index(text) for text in ("overridden", "event_block_size 64", "tp_size")]
    assert marks == sorted(marks)
    assert "untouched" not in shown
    assert "untouched" in launchlink("get", "prod/decode/pod-0", "--all").stdout


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("exp", "explain"),
        ("get pr", "prod/decode/pod-0"),
        ("explain prod/decode/pod-0 tp", "tp_size"),
    ],
)
def test_bash_completes_commands_names_and_fields(engine, words, offered):
    script = f"""
        eval "$(launchlink completion bash)"
        COMP_WORDS=(launchlink {words}) COMP_CWORD={len(words.split())}
        _launchlink_completion launchlink && echo "${{COMPREPLY[@]}}"
    """
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).strip() == offered
