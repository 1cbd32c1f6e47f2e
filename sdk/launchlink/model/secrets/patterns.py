"""Regular expressions that are compiled when they are first used.

Compiling all of this package's would cost each boot and each command 12 ms, and most are needed
only once a secret has been seen.
"""

from __future__ import annotations

import re
from typing import Any, cast


def pattern(text: str) -> re.Pattern[str]:
    return cast("re.Pattern[str]", _Uncompiled(text))


class _Uncompiled:
    def __init__(self, text: str) -> None:
        self._text = text

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self._text), name)
        setattr(self, name, method)  # So this is not called for it again.
        return method
