"""Mooncake needs RDMA libraries. This lets a prefill start, and moves no cache."""


class TransferEngine:
    def get_rpc_port(self):
        return 1

    def __getattr__(self, name):
        return lambda *_, **__: 0
