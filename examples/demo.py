"""Runs the service, a KV subscriber, a launcher and its engine, each as a process of its own."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent


class Process:
    def __init__(self, label: str, *arguments: str | Path) -> None:
        self._label = label
        self._process = subprocess.Popen(
            [sys.executable, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def show_until(self, mark: str) -> None:
        for line in self._process.stdout or ():
            print(f"{self._label:>10} | {line}", end="", flush=True)
            if mark in line:
                return
        sys.exit(f"the {self._label} ended early")

    def close(self) -> None:
        self._process.terminate()
        self._process.communicate()


@contextlib.contextmanager
def started(label: str, *arguments: str | Path) -> Iterator[Process]:
    with contextlib.closing(Process(label, *arguments)) as process:
        yield process


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LAUNCHLINK_ADDRESS"] = f"unix:{folder}/demo.sock"
        with started("service", "-m", "launchlink", "serve", "--store", f"{folder}/db") as service:
            service.show_until("serving at")
            with started("subscriber", HERE / "kv_subscriber.py", "demo") as subscriber:
                launch = ["--snapshot", "--gms", "--fpm", "demo/0", "--", sys.executable]
                with started(
                    "launcher", HERE / "launcher.py", *launch, HERE / "engine.py"
                ) as launcher:
                    launcher.show_until("is ready")
                    subscriber.show_until("indexing")
                subscriber.show_until("dropping")


if __name__ == "__main__":
    main()
