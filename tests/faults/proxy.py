"""A TCP port in front of a replica, whose connections can go silent and later speak again."""

import contextlib
import socket
import threading

from launchlink.wire.address import socket_path


class Proxy:
    def __init__(self, upstream):
        self._upstream = str(socket_path(upstream))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._flowing = threading.Event()
        self._flowing.set()
        self._open = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextlib.contextmanager
    def half_open(self):
        """Today's connections carry nothing, not even their end. What they held arrives after."""
        silenced, self._flowing = self._flowing, threading.Event()
        self._flowing.set()
        silenced.clear()
        try:
            yield
        finally:
            silenced.set()

    def cut(self):
        """Ends today's connections at both ends, as a balancer may. Gives how many there were."""
        sockets = self._open.copy()
        for end in sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        return len(sockets) // 2

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(
                    target=self._join, args=[client, self._flowing], daemon=True
                ).start()

    def _join(self, client, flowing):
        with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.connect(self._upstream)
            self._open |= {client, server}
            back = threading.Thread(target=_pump, args=[server, client, flowing], daemon=True)
            back.start()
            _pump(client, server, flowing)
            back.join()
        self._open -= {client, server}


def _pump(source, sink, flowing):
    with contextlib.suppress(OSError):
        while (data := source.recv(1 << 16)) and flowing.wait():
            sink.sendall(data)
    flowing.wait()
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
