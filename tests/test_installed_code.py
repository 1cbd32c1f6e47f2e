"""Which code a manifest's plan may run. Each case has a process, since an audit hook stays."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import importlib.util, runpy, sys
from launchlink.planning.installed import InstalledCode
installed = InstalledCode()
{}
"""
GUARDED = SCRIPT.format("installed.refuse_other_code()\n{}")
MODELS_CODE = "transformers_modules.org.mine"


@pytest.fixture
def run(tmp_path):
    """Runs a script with `app` on its path, which holds code, models and the hub's cache."""
    for file in (
        *("app/module.py", "app/package/__init__.py", "app/package/data/part.py"),
        *("app/namespace/part.py", "elsewhere/linked/__init__.py"),
        *("app/models/mine.py", "app/json/mine.py", "elsewhere/mine.py"),
        *(
            f"{cache}/transformers_modules/{name}.py"
            for cache in ("app", "app/hub")
            for name in ("__init__", "org/mine")
        ),
    ):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(f"print('ran {file}')")
    (tmp_path / "app/linked").symlink_to(tmp_path / "elsewhere/linked")
    path = os.pathsep.join(filter(None, [str(tmp_path / "app"), os.environ.get("PYTHONPATH")]))
    return lambda script: subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    "statement",
    [
        "import module",
        "import package",
        "import namespace.part",
        "import linked",
        "runpy.run_path('app/package/data/part.py')",
    ],
)
def test_what_is_installed_runs(run, statement):
    done = run(GUARDED.format(statement))
    assert (done.stdout[:4], done.stderr) == ("ran ", "")


@pytest.mark.parametrize(
    "statement",
    [
        "runpy.run_path('elsewhere/mine.py')",
        "sys.path.append('elsewhere'); import mine",
        "runpy.run_path('app/models/mine.py')",
        "runpy.run_path('app/package/../models/mine.py')",
        "import json; runpy.run_path('app/json/mine.py')",
        f"sys.path.insert(0, 'app/hub'); import {MODELS_CODE}",
        f"import {MODELS_CODE}",
    ],
)
def test_any_other_file_is_refused_even_below_a_folder_on_the_path(run, statement):
    done = run(GUARDED.format(statement))
    assert done.stdout == ""
    assert "CannotPlan: it needs the code in" in done.stderr


def test_a_models_code_is_not_among_the_modules_that_later_jobs_share(run):
    done = run(SCRIPT.format(f"import package, {MODELS_CODE}; print(*installed.new_modules())"))
    shared = done.stdout.splitlines()[-1].split()
    assert "package" in shared
    assert not [name for name in shared if name.startswith("transformers_modules")]
