"""The Python blocks of the README and the docs run as they stand."""

import os
import re
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from launchlink.cli import main
from tests.engines import releases
from tests.support import PATIENCE, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_block(code, served):
    env = {**os.environ, "LAUNCHLINK_ADDRESS": served.address}
    subprocess.run([sys.executable, "-c", code], env=env, cwd=ROOT, timeout=PATIENCE, check=True)


def test_the_kubernetes_example_lints_and_its_commands_parse():
    pod = yaml.safe_load((ROOT / "examples" / "kubernetes.yaml").read_text())
    kubernetes_validate.validate(pod, "1.32", strict=True)
    spec = pod["spec"]["template"]["spec"]
    for container in (*spec["initContainers"], *spec["containers"]):
        program, command, *arguments = container["command"]
        assert program == "launchlink"
        main.commands[command].make_context(command, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("engine", ["SGLang", "vLLM"])
def test_each_stated_range_of_releases_is_the_manifests(engine):
    pattern = rf"{engine}\s+(\d[\d.]*\d)\s+to\s+(\d[\d.]*\d)"
    stated = {page.name: set(re.findall(pattern, page.read_text())) for page in PAGES}
    versions = releases.supported(engine.lower())
    assert any(stated.values())
    assert [page for page in stated if stated[page] - {(versions[0], versions[-1])}] == []
