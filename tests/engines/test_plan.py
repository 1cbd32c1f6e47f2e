"""plan, and diff and check on plans."""

import json
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from launchlink.compare import check, view_from_json
from tests.commands import launchlink
from tests.engines import harness
from tests.test_docs import blocks

PROGRESS = r"launchlink: (importing the engine|planning \d|\[\d)"
FLASHMLA = "--attention-backend flashmla --page-size 16"


@pytest.mark.parametrize(
    ("gpu", "model", "flags", "backend", "page", "block"),
    [
        ("h100", "llama", "", "fa3", 1, 1),
        ("h200", "llama", "", "fa3", 1, 1),
        ("a100", "llama", "", "flashinfer", 1, 1),
        ("b200", "llama", "", "trtllm_mha", 64, 64),
        ("b200", "llama", "--page-size 8", "trtllm_mha", 64, 64),
        ("h100", "deepseek-v3", FLASHMLA, "flashmla", 64, 64),
        ("h100", "deepseek-v3", f"{FLASHMLA} --tp-size 8 --dcp-size 2", "flashmla", 64, 128),
        ("b200", "deepseek-v3", "--page-size 32", "trtllm_mla", 32, 32),
        ("h100", "deepseek-v3.2", "--page-size 16", "dsa", 64, 64),
    ],
)
def test_shapes(plan, gpu, model, flags, backend, page, block):
    view = plan(gpu, model, flags)
    assert (view["plan"], view["phase"], view["reason"]) == (True, "resolved", "")
    assert view["fields"]["attention_backend"] == backend
    kv = view["kv"]
    assert (kv["page_size"], kv["event_block_size"], kv["total_blocks"]) == (page, block, None)


def test_a_field_that_a_launcher_may_not_declare_unasked_is_pointed_out(plan):
    (notice,) = plan("h100", "llama", required={"download_dir": "/d", "page_size": 4})["notices"]
    assert notice.endswith("LAUNCHLINK_ALLOW=download_dir")


def test_a_lost_requirement_fails_the_plan(plan):
    view = plan("b200", "llama", required={"page_size": 1})
    assert (view["phase"], view["kv"], view["fields"]["page_size"]) == ("failed", None, 64)
    assert "set to 64 by _mla_backend_page_constraints" in view["reason"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--no-such-flag --api-key=S3CRET", "unrecognized arguments: --no-such-flag"),
        ("--page-size many", "argument --page-size: invalid int value: 'many'"),
        ("--enable-hierarchical-cache --disable-radix-cache", "disable-radix-cache"),
        # Only the checks that follow resolution catch this one.
        ("--page-size 64 --chunked-prefill-size 100", "divisible by page_size"),
    ],
)
def test_sglangs_own_refusal_is_the_reason(plan, flags, message):
    view = plan("h100", "llama", flags)
    assert view["phase"] == "failed"
    assert message in view["reason"]
    assert "S3CRET" not in json.dumps(view)


@pytest.mark.parametrize(
    ("prefill", "decode", "fields"),
    [
        ("--page-size 32", "--page-size 64", ["page_size"]),
        ("--kv-cache-dtype fp8_e4m3", "", ["kv_cache_dtype"]),
        ("--tp-size 8", "--tp-size 2", []),
    ],
)
def test_prefill_against_decode(plan, prefill, decode, fields):
    pair = [
        view_from_json(
            {**plan("h100", "llama", f"--disaggregation-mode {mode} {flags}"), "name": mode}
        )
        for mode, flags in (("prefill", prefill), ("decode", decode))
    ]
    assert [finding.field for finding in check(pair)] == fields


def test_nodes_against_each_other(without_plugin, models):
    def node(rank, *more):
        flags = f"--tp-size 16 --nnodes 2 --dist-init-addr 127.0.0.1:5000 --node-rank {rank}"
        flags += f" --port {30000 + rank} --base-gpu-id {rank} --numa-node {rank}"
        view = without_plugin.plan("h100", [models["llama"], *flags.split(), *more])
        return view_from_json({**view, "name": f"node-{rank}"})

    assert check([node(0), node(1)]) == []
    findings = check([node(0), node(1, "--max-running-requests", "8")])
    (finding,) = (
        f for f in findings if f.field == "max_running_requests"
    )  # Others follow from it.
    assert (finding.field, finding.values) == (
        "max_running_requests",
        {"node-0": None, "node-1": 8},
    )


def environment_with(version, folder):
    """One that has this SGLang, and neither launchlink nor its entry point."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    shared = Path(sysconfig.get_path("purelib"))
    for item in shared.iterdir():
        if not re.search("launchlink|^grpc|^google|^protobuf", item.name):
            (packages / item.name).symlink_to(item)
    (packages / "sglang.pth").write_text(f"{harness.package(version)}\n{harness.HERE / 'shims'}\n")
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, models):
    """A folder as the docs assume it: two models, and an environment for the next version."""
    folder = tmp_path_factory.mktemp("docs")
    for name, model in {"llama": "llama", "deepseek-v3": "v3-fp8"}.items():
        (folder / name).symlink_to(models[model])
    environment_with("1.0.1", folder / "next")
    # The docs' own SGLang must not be on a PYTHONPATH, which the other environment would inherit.
    python = environment_with("0.5.21", folder / "now")
    (next(folder.glob("now/lib/*/site-packages")) / "rest.pth").write_text(
        sysconfig.get_path("purelib")
    )
    script = folder / "now" / "bin" / "launchlink"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -m launchlink "$@"\n')
    script.chmod(0o755)
    env = harness.environment("0.5.21", folder)
    env |= {"PYTHONPATH": str(harness.ROOT / "sdk"), "PATH": f"{script.parent}:{env['PATH']}"}
    for name, text in re.findall(
        r"```yaml\n# (\S+)\n(.*?)```", (harness.ROOT / "docs/planning.md").read_text(), re.S
    ):
        (folder / name).write_text(text)
    return {"cwd": folder, "env": env}


@pytest.mark.parametrize("session", blocks("console"))
def test_the_docs_show_real_output(session, workplace):
    """A line of "..." stands for any lines, and runs of spaces are alike."""
    commands = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.M)
    assert commands
    for command, shown in commands:
        ran = subprocess.run(command, shell=True, capture_output=True, text=True, **workplace)
        errors = [line for line in ran.stderr.splitlines(True) if not re.match(PROGRESS, line)]
        parts = (re.escape(re.sub(" +", " ", part)) for part in shown.split("...\n"))
        printed = re.sub(" +", " ", ran.stdout + "".join(errors))
        assert re.fullmatch("(?:.*\n)*?".join(parts), printed), (
            f"{command}\n{ran.stdout}{ran.stderr}"
        )
        stops = re.search(r"would stop|\d finding|^A: ", shown, re.M)
        assert ran.returncode == bool(stops), command


@pytest.mark.parametrize("code", blocks("python sglang"))
def test_the_docs_python_that_needs_sglang(code, workplace):
    subprocess.run(["python", "-c", code], check=True, **workplace)


def test_without_sglang_plan_says_what_it_needs():
    refused = launchlink("plan", "--python", sys.executable, "--", "--model-path", "x", status=2)
    assert "plan needs sglang" in refused.stderr
