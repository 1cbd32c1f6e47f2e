"""The version is stated once, and everything that shows it agrees."""

from importlib import metadata

import yaml

from launchlink import __version__
from tests.commands import launchlink
from tests.support import ROOT


def test_the_command_and_a_copied_plugin_have_the_packages_version(tmp_path):
    assert launchlink("--version").stdout.split()[-1] == __version__
    launchlink("copy-plugin", tmp_path)
    assert [each.version for each in metadata.distributions(path=[str(tmp_path)])] == [__version__]


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((ROOT / "deploy" / "chart" / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__, "run `make generate`"
