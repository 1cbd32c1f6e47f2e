"""Each past release as scripts/install-release.sh leaves it, and today's code in the same form."""

import json
import subprocess
import sys

from tests.support import PATIENCE, ROOT

PROGRAMS = ROOT / "tests" / "programs"


class Version:
    """`python`, `command` and `engine` are command lines that run with this launchlink."""

    def __init__(self, name, folder, engine):
        self.name = name
        self.folder = folder
        self.python = ["env", f"PYTHONPATH={folder}", sys.executable]
        self.command = [*self.python, "-m", "launchlink"]
        self.engine = [*self.python, str(engine)]

    @classmethod
    def released(cls, name):
        folder = ROOT / ".build" / "release" / name
        return cls(name, folder, folder / "example_engine.py")

    def __str__(self):
        return self.name

    def check_installed(self):
        """Without it, Python would find today's code, and every test would pass."""
        program = [*self.python, "-c", "import launchlink; print(launchlink.__file__)"]
        found = subprocess.check_output(program, text=True)
        assert found.startswith(str(self.folder)), "run `make test`, which installs the releases"

    def as_json(self, command, *arguments, status=0):
        words = [*self.command, command, "--json", *arguments]
        result = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)


FIRST, LAST = Version.released("0.1.0"), Version.released("0.2.0")
TODAY = Version("today", ROOT / "sdk", ROOT / "examples" / "engine.py")
