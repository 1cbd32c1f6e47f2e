"""The Python blocks of the README and the docs run as they stand."""

import os
import re
import subprocess
import sys

import pytest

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall("^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]


@pytest.mark.parametrize("engine", ["SGLang", "vLLM"])
def test_each_stated_range_of_releases_is_the_manifests(engine):
    pattern = rf"{engine}\s+(\d[\d.]*\d)\s+to\s+(\d[\d.]*\d)"
    stated = {page.name: set(re.findall(pattern, page.read_text())) for page in PAGES}
    versions = releases.supported(engine.lower())
    assert any(stated.values())
    assert [page for page in stated if stated[page] - {(versions[0], versions[-1])}] == []
