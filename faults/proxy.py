"""Proxy Postgres connections on loopback, and close them on demand just after a commit."""

import socket
import socketserver
import threading
from contextlib import suppress

# The CommandComplete message of the Postgres wire protocol for a COMMIT.
COMMIT_COMPLETE_MESSAGE = b"C\x00\x00\x00\x0bCOMMIT\x00"


class PostgresProxy(socketserver.ThreadingTCPServer):
    """Forward connections to the Postgres server at `host` and `port`.

    While `pending_drop_count` is positive, a commit's response is dropped and its connection is closed.
    """

    daemon_threads = True

    def __init__(self, host, port):
        super().__init__(("127.0.0.1", 0), _ConnectionHandler)
        self.upstream_address = (host, port)
        self.pending_drop_count = 0
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _ConnectionHandler(socketserver.BaseRequestHandler):
    """Forward one client connection, with one thread for each direction."""

    server: PostgresProxy

    def handle(self):
        """Connect to Postgres, and forward data until either side closes."""
        client = self.request
        with suppress(OSError), socket.create_connection(self.server.upstream_address) as upstream:
            for connection in (upstream, client):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._forward_data, args=(client, upstream), daemon=True).start()
            self._forward_data(upstream, client)

    def _forward_data(self, source, destination):
        """Copy from `source` to `destination` until EOF or a dropped commit, then shut both sockets down."""
        with suppress(OSError):
            while data := source.recv(2**16):
                if self.server.pending_drop_count > 0 and COMMIT_COMPLETE_MESSAGE in data:
                    self.server.pending_drop_count -= 1
                    break
                destination.sendall(data)
        for connection in (source, destination):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
