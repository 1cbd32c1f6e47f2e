"""The stores: SQLite for one replica, and etcd for several."""
