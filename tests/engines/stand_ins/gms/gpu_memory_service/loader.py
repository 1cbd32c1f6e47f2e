import dataclasses
import os
from pathlib import Path

from sglang.srt.model_loader.loader import DefaultModelLoader


class GMSModelLoader(DefaultModelLoader):
    """Loads from disk, and notes that it was used."""

    def __init__(self, load_config):
        Path(os.environ["STAND_IN_MARKS"], "gms-loader").touch()
        super().__init__(dataclasses.replace(load_config, load_format="auto"))
