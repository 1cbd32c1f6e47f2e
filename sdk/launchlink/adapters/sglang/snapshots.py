"""For a launcher other than Dynamo that checkpoints an `sgl.Engine`.

Call these in the process that built the engine. Where launchlink is not enabled they do nothing.
"""

from launchlink.adapters.sglang.main_process import main


def detach() -> None:
    """Before the checkpoint. On return this process has no socket or thread of gRPC's."""
    main.detach()


def restored() -> None:
    """After a restore, once the environment is refreshed: a new incarnation, in standby."""
    main.restored()


def ready() -> None:
    """Once the restored engine takes requests."""
    main.resumed()
