"""The stores: SQLite for one replica, and etcd for several."""

from launchlink.service.state.store import Store

__all__ = ["Store"]
