"""A pool process. It runs the requests that its worker sends to it, and exits when the worker does."""

import os
import select
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from threading import Thread
from typing import Any
from wsgiref.types import WSGIApplication

from beliefdb.api import environ_keys
from beliefdb.ledger import Ledger
from beliefdb.ledger.read.decayed_sums import DecayedSumLoader
from beliefdb.observability import json_logging
from beliefdb.server import worker
from beliefdb.server.channel import Channel, ResponseHead

_NICENESS = 10


def main() -> None:
    """Serve the requests that arrive on standard input, which is a socket, until the worker closes it."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, worker.get_server_cpus())
    Thread(target=_exit_with_worker, daemon=True).start()
    channel = Channel(socket.socket(fileno=os.dup(0)))
    with suppress(EOFError, ConnectionError):
        database_url, auth_mode = channel.receive_object()
        ledger = Ledger(database_url, low_priority=True)
        app = worker.load_app(ledger, auth_mode, pool=None)
        # At low priority, the imports before this line could take ten times as long on a busy machine.
        os.nice(_NICENESS)
        channel.send_object("ready")
        while True:
            _serve_request(app, ledger.reader.decayed_sums, channel)


def _serve_request(app: WSGIApplication, decayed_sums: DecayedSumLoader, channel: Channel) -> None:
    """Receive one request from `channel`, call `app`, and send its response."""
    environ = channel.receive_object()
    body = b"".join(channel.receive_stream())
    json_logging.request_id.set(environ[environ_keys.REQUEST_ID])
    environ |= {environ_keys.BODY: body, "wsgi.input": BytesIO(), "wsgi.errors": sys.stderr}
    status_and_headers: list[Any] = []

    def start_response(status: str, headers: list[tuple[str, str]], *_: Any) -> Any:
        status_and_headers[:] = status, headers

    chunks: Iterable[bytes] = app(environ, start_response)
    status, headers = status_and_headers
    channel.send_object(
        ResponseHead(status, headers, environ.get(environ_keys.ERROR_CODE), decayed_sums.drain_new_items())
    )
    channel.send_stream(chunks)
    # A reference cycle through the environ would keep the body in memory while this process is idle.
    environ.clear()


def _exit_with_worker() -> None:
    """Exit as soon as the worker closes the socket, even during a long request."""
    poller = select.poll()
    poller.register(sys.stdin, select.POLLHUP)
    poller.poll()
    os._exit(0)


if __name__ == "__main__":
    main()
