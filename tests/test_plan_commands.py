"""What `plan` makes of its arguments, before it needs an engine."""

import pytest

from launchlink import Declaration, InvalidInput, require
from launchlink.planning import Job, plan
from launchlink.planning.commands import whole_command, with_folders
from launchlink.planning.job import declared


@pytest.mark.parametrize(
    ("typed", "planned"),
    [
        (["vllm serve 'my model' -tp 2"], ["vllm", "serve", "my model", "-tp", "2"]),
        (["--model-path", "m"], ["sglang", "serve", "--model-path", "m"]),
        (["org/m", "--tp", "2"], ["sglang", "serve", "org/m", "--tp", "2"]),
        (["--dyn-x", "1"], ["python", "-m", "dynamo.sglang", "--dyn-x", "1"]),
        (["python", "-m", "other"], ["python", "-m", "other"]),
        (["trtllm-serve", "m"], ["trtllm-serve", "m"]),
    ],
)
def test_a_command_may_be_quoted_or_only_flags(typed, planned):
    assert whole_command(typed) == planned


def test_a_model_becomes_its_folder_but_keeps_its_served_name():
    command = 'vllm serve m --tokenizer=m --draft {"model":"m"} --served-model-name m mm'
    local = 'vllm serve /f --tokenizer=/f --draft {"model":"/f"} --served-model-name m mm'
    assert with_folders(command.split(), {"m": "/f"}) == local.split()


@pytest.mark.parametrize(
    ("own", "name", "applies"), [(None, "given", []), ("a/b/{POD}/c", "a/b", ["a"])]
)
def test_a_job_takes_the_declarations_of_its_own_name(own, name, applies):
    standing = [Declaration.of(at, "s", [require(x=1)]) for at in ("a", "other")]
    job = declared(Job(["engine"], engine_name=own), "given", "plan", [], standing)
    assert (job.declaration.name, [each.name for each in job.standing]) == (name, applies)


@pytest.mark.parametrize("command", ["vllm serve m", []])
def test_a_command_is_a_list_of_words(command):
    with pytest.raises(InvalidInput, match="a list of words"):
        plan(command)
