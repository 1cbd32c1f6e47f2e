"""The copy-plugin command."""

from __future__ import annotations

import shutil
from importlib import metadata
from pathlib import Path

import click

from launchlink import __version__
from launchlink.cli.output import say
from launchlink.model.errors import InvalidInput

_PACKAGE = Path(__file__).parents[1]


@click.command("copy-plugin")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def copy_plugin(folder: Path) -> None:
    """Put the plugin in FOLDER, for an engine that has FOLDER on its PYTHONPATH.

    It copies no other package, so the engine keeps its own grpcio and protobuf.
    """
    installed = metadata.distribution("launchlink")
    info = folder / f"launchlink-{__version__}.dist-info"
    try:
        shutil.copytree(_PACKAGE, folder / "launchlink", dirs_exist_ok=True)
        info.mkdir(exist_ok=True)
        heading = f"Metadata-Version: 2.1\nName: launchlink\nVersion: {__version__}\n"
        (info / "METADATA").write_text(heading)
        (info / "entry_points.txt").write_text(installed.read_text("entry_points.txt") or "")
    except OSError as error:
        raise InvalidInput(
            f"cannot write to {folder}: {error.strerror or 'a copy failed'}"
        ) from None
    say(f"the plugin is in {folder}. Add that to the engine's PYTHONPATH")
