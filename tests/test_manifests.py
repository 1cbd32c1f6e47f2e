"""From Kubernetes YAML to the engines' commands. tests/engines plans them."""

import io
import json
import subprocess
import sys

import pytest
import yaml

from launchlink import InvalidInput
from launchlink.manifests import Unread, read_manifest
from launchlink.manifests.shell import Command, commands_in, unknown_in
from tests.commands import launchlink

CLEAN = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  template:
    spec:
      containers:
        - name: engine
          command: [sh, -c]
          args:
            - |
              exec vllm serve $(MODEL) \\
                --block-size 32
          env:
            - {name: MODEL, value: org/model}
            - {name: PYTHONHASHSEED, value: "0"}
          resources: {limits: {nvidia.com/gpu: 2}}
"""
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: chat}\n"
AS_LIST = {"kind": "List", "items": [yaml.safe_load(SERVICE), yaml.safe_load(CLEAN)]}
SAVED = {
    "documents": f"---\n{SERVICE}---\n---\n{CLEAN}...\n",
    "comments": "# é\n" + CLEAN.replace("kind: Deployment", "kind: Deployment  # vllm serve x"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "anchors": "x-base: &base {name: other, command: [sh, -c]}\n"
    + CLEAN.replace("command: [sh, -c]", "<<: *base"),
    "list": yaml.safe_dump(AS_LIST),
    "json": json.dumps(AS_LIST, indent="\t"),
    "helm": f"---\n# Source: a/templates/empty.yaml\n\n---\n# Source: a/templates/b.yaml\n{CLEAN}",
    "bom": "\ufeff" + CLEAN,
}


def read(text, gpu="h100", encoding="utf-8"):
    return read_manifest([io.BytesIO(text.encode(encoding))], gpu)


def pod(kind="Pod", **container):
    spec = {"containers": [{"name": "main", **container}]}
    return json.dumps({"kind": kind, "metadata": {"name": "p"}, "spec": spec})


def test_a_deployment_gives_its_command_its_variables_and_its_gpus():
    (job,) = read(CLEAN)
    assert job.command == ["vllm", "serve", "org/model", "--block-size", "32"]
    assert (job.name, job.environment, job.gpu_count) == ("chat", {"PYTHONHASHSEED": "0"}, 2)


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_manifest_as_people_save_it_is_like_a_clean_one(form, encoding):
    text = SAVED[form] if encoding == "utf-8" else SAVED[form].lstrip("\ufeff")
    assert read(text, encoding=encoding) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "kind: Pod\n", "line 19: kind is given twice"),
        ("kind: Pod\nspec: {{ .Values.spec }}\n", "render it first"),
        ("a: &a [*a]", "inside its own anchor"),
        ("[" * 10000, "levels|depth"),
        ("just text", "no Kubernetes object"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "2,000,000 values",
        ),
    ],
    ids=range(6),
)
def test_what_is_no_manifest_is_refused(text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


@pytest.mark.parametrize(
    "script",
    [
        "show a 'b c' \"d $A\" $SPACED \"$SPACED\" e\\ f '' x${A}y",
        "B=3; export C=$((A * B + 1)); exec show $C $(( ${A:-0} * B ))",
        'FLAGS=(--a "b c"\n # none\n); FLAGS+=(--d); show "${FLAGS[@]}"',
        'show ${NONE:-"x"} ${A:-x} ${A:+set} "${EMPTY:-$A}"',
        'set -e\ncd / && ulimit -c 0\nshow --json \'{"a": 1,\n "b": 2}\' \\\n  --last 2>&1',
        'show "{\\"port\\": $A}" --x=$A"$A"\'$A\'',
        'X="--a 1"; X="$X --b 2"; env Y=1 show $X',
        "T=2; (T=4); echo | T=8; show $T",
        'set -- --size 32; show m "$@" $2',
        "cd / && show m 2>&1 --size 32",
    ],
)
def test_a_script_is_read_as_bash_runs_it(script, tmp_path):
    (show := tmp_path / "show").write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"")
    show.chmod(0o755)
    variables = {"A": "2", "SPACED": " p  q ", "EMPTY": "", "PATH": f"{tmp_path}:/usr/bin:/bin"}
    real = subprocess.run(["bash", "-c", script], env=variables, capture_output=True, check=True)
    found = commands_in(Command(["bash", "-c", script], variables))
    (words,) = (command.words for command in found if command.words[:1] == ["show"])
    assert not unknown_in("".join(words))
    assert words[1:] == real.stdout.decode().split("\0")[:-1]


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("vllm serve m --host $(touch MARK)", "value of $(touch"),
        ("vllm serve m --host `touch MARK`", "value of `touch"),
        ("vllm serve $FROM_THE_IMAGE", "$FROM_THE_IMAGE"),
        ("if [ -f x ]; then vllm serve a; else vllm serve b; fi", "how the script runs"),
        ("N=1; if test -f x; then N=2; fi; vllm serve m -tp $N", "set in a branch"),
        *[
            (f"N=2; {line}; vllm serve m -tp $N", "$N")
            for line in ("ls x && N=8", ". /env", "read N", "((N*=2))", "for N in 4; do :; done")
        ],
        ("vllm serve m --api-key $(echo MARK)", "$(echo ..."),
        ("/scripts/start.sh", "starts no engine that plan can read"),
    ],
)
def test_what_cannot_be_read_is_named_and_nothing_is_run(script, why, tmp_path):
    command = ["sh", "-c", script.replace("MARK", str(tmp_path / "mark"))]
    (found,) = read(pod(command=command, resources={"limits": {"nvidia.com/gpu": 1}}))
    assert isinstance(found, Unread)
    assert why in found.why
    assert not list(tmp_path.iterdir())


def test_an_unknown_kind_with_an_engine_is_named_and_a_sidecar_is_not():
    assert read(pod("RayCluster", command=["vllm", "serve", "m"])) == [
        Unread("p", "plan does not know the kind RayCluster")
    ]
    assert read(pod(command=["nginx"])) == []
    assert isinstance(read(pod(image="lmsysorg/sglang", command=["/start.sh"]))[0], Unread)


def test_a_leader_worker_set_gives_a_leader_and_a_worker():
    flags = ["--nnodes", "$(LWS_GROUP_SIZE)", "--node-rank", "$(LWS_WORKER_INDEX)"]
    template = json.loads(pod(command=["sglang", "serve", *flags]))
    template["spec"]["nodeSelector"] = {"nvidia.com/gpu.product": "NVIDIA-GB200"}
    spec = {"leaderWorkerTemplate": {"size": 4, "workerTemplate": template}}
    text = json.dumps({"kind": "LeaderWorkerSet", "metadata": {"name": "big"}, "spec": spec})
    assert [(job.name, job.gpu, job.command[3::2]) for job in read(text, gpu=None)] == [
        ("big/0", "gb200", ["4", "0"]),
        ("big/1", "gb200", ["4", "1"]),
    ]


def test_a_dynamo_graph_gives_its_workers_with_the_operators_flags():
    main = {"command": ["python3", "-m", "dynamo.sglang"], "args": ["--tp", "16"]}
    services = {
        "Frontend": {"componentType": "frontend"},
        "decode": {"multinode": {"nodeCount": 2}, "extraPodSpec": {"mainContainer": main}},
    }
    spec = {"envs": [{"name": "SGLANG_X", "value": "1"}], "services": services}
    graph = {"kind": "DynamoGraphDeployment", "metadata": {"name": "g"}, "spec": spec}
    jobs = read(json.dumps(graph))
    assert [(job.name, job.environment, job.command[-4:]) for job in jobs] == [
        (f"g/decode/{rank}", {"SGLANG_X": "1"}, ["--nnodes", "2", "--node-rank", str(rank)])
        for rank in (0, 1)
    ]


@pytest.mark.parametrize(
    ("flags", "added"),
    [
        ("--tensor-parallel-size 8", "--nnodes 2 --node-rank 1"),
        ("--tensor-parallel-size 2 --data-parallel-size 4", "--data-parallel-start-rank 2"),
        ("--data-parallel-size 8 --enable-elastic-ep", None),
        ("--tensor-parallel-size 8 --enable-elastic-ep", "--nnodes 2 --node-rank 1"),
        ("--tensor-parallel-size 4", None),
    ],
)
def test_a_dynamo_graph_spreads_vllm_as_the_operator_does(flags, added):
    main = {"args": [command := f"python3 -m dynamo.vllm {flags}"]}
    service = {"multinode": {"nodeCount": 2}, "resources": {"limits": {"gpu": "4"}}}
    spec = {"services": {"decode": {**service, "extraPodSpec": {"mainContainer": main}}}}
    graph = {"kind": "DynamoGraphDeployment", "metadata": {"name": "g"}, "spec": spec}
    commands = [" ".join(job.command) for job in read(json.dumps(graph))]
    assert len(commands) == (1 if "elastic" in flags and not added else 2)
    assert added in commands[1] if added else set(commands) == {command}


def test_a_manifest_cannot_set_a_variable_that_runs_code():
    names = [
        "LD_PRELOAD",
        "PYTHONPATH",
        "PYTHONSTARTUP",
        "BASH_ENV",
        "VLLM_X",
        "VLLM_LOGGING_CONFIG_PATH",
    ]
    env = [{"name": name, "value": "x"} for name in names]
    (job,) = read(pod(command=["vllm", "serve", "m"], env=env))
    assert job.environment == {"VLLM_X": "x"}


@pytest.mark.parametrize("script", ["set -a; VLLM_X=1", "declare -x VLLM_X=1", "export VLLM_X=1"])
def test_each_way_to_export_reaches_the_engine(script):
    (job,) = read(pod(command=["bash", "-c", f"VLLM_Y=1; {script}; vllm serve m"]))
    assert job.environment == {"VLLM_X": "1"}


def test_a_config_map_counts_only_in_its_namespace_and_an_absent_one_is_not_guessed():
    command, bundles = ["sh", "-c", "vllm serve ${M:-default}"], [{"configMapRef": {"name": "c"}}]
    engine = json.loads(pod(command=command, envFrom=bundles))
    engine["metadata"]["namespace"] = "a"
    maps = [
        {"kind": "ConfigMap", "metadata": {"name": "c", "namespace": space}, "data": {"M": space}}
        for space in "ab"
    ]
    assert read(json.dumps({"kind": "List", "items": [engine, *maps]}))[0].command[-1] == "a"
    assert "$M" in read(json.dumps(engine))[0].why


def test_without_the_engine_the_verdict_is_that_it_cannot_be_planned():
    flags = ["--gpu", "h100", "--python", sys.executable, "--manifest", "-"]
    shown = launchlink("plan", *flags, input=CLEAN, status=2)
    assert "cannot plan chat: plan needs vllm" in shown.stdout
    assert "[1/1] chat cannot be planned" in shown.stderr
