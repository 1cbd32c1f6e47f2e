"""A field is the operator's only if the operator passed it, however the engine is started.

Each engine is really started, with a requirement that stops it before it loads a model.
"""

import itertools
import json
import os
import sys
from typing import NamedTuple

import pytest

from launchlink import prefer, require
from tests.engines import harness, releases, routing

MODEL = str(harness.MODEL)
# Dynamo's pins and the newest. `make test-releases` has them all.
RELEASES = [
    (kind, version)
    for kind, version in releases.SUPPORTED
    if os.environ.get("EVERY_RELEASE") or version in releases.booted(kind)[-2:]
]

AS_MODULE = "import runpy, sys; runpy.run_module(sys.argv[0], run_name='__main__', alter_sys=True)"
# Each is the code of its script, and its first words.
COMMANDS = {
    "sglang serve": ("from sglang.cli.main import main; main()", ["sglang", "serve", MODEL]),
    "vllm serve": (
        "from vllm.entrypoints.cli.main import main; main()",
        ["vllm", "serve", MODEL, "--host", "127.0.0.1", "--port", "0"],
    ),
    "dynamo.sglang": (AS_MODULE, ["dynamo.sglang", *routing.PLANES, "--model-path", MODEL]),
    "dynamo.vllm": (AS_MODULE, ["dynamo.vllm", *routing.PLANES, "--model", MODEL]),
}
PROGRAMS = {
    "sglang": [
        "from sglang import Engine; Engine(model_path=MODEL, **KEYWORDS)",
        """if True:
            from sglang.srt.entrypoints.engine import Engine, ServerArgs
            Engine(server_args=ServerArgs(model_path=MODEL, **KEYWORDS))
        """,
        """if True:
            from argparse import ArgumentParser
            from sglang.srt.entrypoints.engine import Engine, ServerArgs
            ServerArgs.add_cli_args(parser := ArgumentParser())
            parsed = parser.parse_args(["--model-path", MODEL])
            vars(parsed).update(KEYWORDS)
            Engine(server_args=ServerArgs.from_cli_args(parsed))
        """,
    ],
    "vllm": [
        "from vllm import LLM; LLM(MODEL, **KEYWORDS)",
        """if True:
            from vllm import AsyncEngineArgs, AsyncLLMEngine
            AsyncLLMEngine.from_engine_args(AsyncEngineArgs(model=MODEL, **KEYWORDS))
        """,
        """if True:
            from vllm import AsyncEngineArgs, AsyncLLMEngine
            from vllm.utils.argparse_utils import FlexibleArgumentParser
            parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser())
            parsed = parser.parse_args(["--model", MODEL])
            vars(parsed).update(KEYWORDS)
            AsyncLLMEngine.from_engine_args(AsyncEngineArgs.from_cli_args(parsed))
        """,
    ],
}
MODEL_FIELD = {"sglang": "model_path", "vllm": "model"}
SECOND_NAMES = {"page_size", "context_length", "tp_size", "pp_size"}


class Engine(NamedTuple):
    kind: str
    ask: object
    commands: list


@pytest.fixture(scope="module", params=RELEASES, ids="-".join)
def engine(request, tmp_path_factory):
    (kind, version), folder = request.param, tmp_path_factory.mktemp("starter")
    pinned = version == releases.DYNAMO_PIN[kind]
    if kind == "sglang":
        python, env = sys.executable, harness.environment(version, folder)
    else:
        python = harness.VLLM_PYTHON
        env = harness.vllm_environment(version, folder, "no_vision", dynamo=pinned)
    command = [python, "-m", "tests.engines.starter", kind]
    with harness.answering(command, {**env, "DYN_FILE_KV": str(folder)}, folder / "log") as ask:
        yield Engine(kind, ask, [f"{kind} serve", f"dynamo.{kind}"][: 2 if pinned else 1])


@pytest.fixture
def start(engine, client):
    """Gives the view of an engine that one of COMMANDS or PROGRAMS has started."""
    names = (f"engine-{number}" for number in itertools.count())

    def start(how, *words, wants=(), env=(), **keywords):
        launch = client.declare(next(names), *wants or [require(no_such_field=1)], source="s")
        code, first = COMMANDS.get(how, (how, ["program.py"]))
        code = f"MODEL, KEYWORDS = {MODEL!r}, {keywords!r}\n{code}"
        engine.ask(do="run", env={**launch.env, **dict(env)}, argv=[*first, *words], code=code)
        return client.get(launch.name)

    return start


def passed(view):
    """Its explicit fields but the model, each under its first name."""
    assert MODEL_FIELD[view.kind] in view.explicit, view.reason
    return view.explicit - {MODEL_FIELD[view.kind], *(SECOND_NAMES if view.kind == "vllm" else ())}


def test_with_no_flag_no_field_is_the_operators(engine, start):
    ways = [*engine.commands, *PROGRAMS[engine.kind]]
    assert [passed(start(how)) for how in ways] == [set()] * len(ways)


def test_a_keyword_is_the_operators(engine, start):
    for program in PROGRAMS[engine.kind]:
        assert passed(start(program, stream_interval=3)) == {"stream_interval"}


def test_each_flag_is_the_operators_even_with_its_default(engine, start):
    spellings = engine.ask(do="flags")
    assert len(spellings) > 150
    spellings.pop(MODEL_FIELD[engine.kind], None)
    for how, turn in itertools.product(engine.commands, range(max(map(len, spellings.values())))):
        chosen = {key: words[turn] for key, words in spellings.items() if len(words) > turn}
        view = start(how, *itertools.chain(*chosen.values()))
        assert passed(view) == chosen.keys() & view.raw.keys(), how


def test_so_is_each_key_of_a_file_of_flags(engine, start, folder):
    given = {"stream-interval": 1, "dtype": "float16"}
    (folder / "flags.yaml").write_text(json.dumps(given))
    (folder / "sections.yaml").write_text(json.dumps({"ours": given, "other": {"page-size": 1}}))
    cases = [(how, "--config", str(folder / "flags.yaml")) for how in engine.commands]
    if "dynamo.sglang" in engine.commands:
        section = "--disagg-config", str(folder / "sections.yaml"), "--disagg-config-key", "ours"
        cases.append(("dynamo.sglang", *section))
    for case in cases:
        assert passed(start(*case)) == {"stream_interval", "dtype"}, case


ONLY_VLLM = pytest.mark.parametrize(
    "engine", [release for release in RELEASES if release[0] == "vllm"], ids="-".join, indirect=True
)


@ONLY_VLLM
def test_vllms_own_ways_to_write_a_flag_count_too(start):
    words = ["-O2", "--kernel-config.moe_backend", "auto", "-ac", '{"backend": null}']
    words += ["--max_logprobs=20", "--served-model-name", "not --seed"]
    assert passed(start("vllm serve", *words)) == {
        *("optimization_level", "kernel_config", "moe_backend", "attention_config"),
        *("attention_backend", "max_logprobs", "served_model_name"),
    }


@ONLY_VLLM
@pytest.mark.parametrize(
    ("flags", "outcome", "by"),
    [([], "applied", ""), (["--no-enable-lora"], "overridden", "operator")],
)
def test_a_preference_yields_only_to_a_flag_that_was_passed(start, flags, outcome, by):
    # A CPU has no asynchronous scheduling, so this stops once the config is built.
    wants = prefer(enable_lora=True), require(async_scheduling=True)
    view = start("vllm serve", *flags, wants=wants, env={"LAUNCHLINK_ALLOW": "enable_lora"})
    (receipt,) = view.explain("enable_lora").receipts
    assert (receipt.outcome, receipt.by) == (outcome, by)
