"""Define `Client`, which has one method for each route of the HTTP API."""

import os
from typing import Self

from beliefdb import settings
from beliefdb.client.http_transport import HttpTransport
from beliefdb.client.methods.imports import ImportMethods
from beliefdb.client.methods.monitoring import MonitoringMethods
from beliefdb.client.methods.plots import PlotMethods
from beliefdb.client.methods.priors import PriorMethods
from beliefdb.client.methods.questions import QuestionMethods
from beliefdb.client.methods.reads import ReadMethods
from beliefdb.client.methods.selections import SelectionMethods
from beliefdb.client.methods.trials import TrialMethods
from beliefdb.client.methods.writes import WriteMethods
from beliefdb.client.session import Session
from beliefdb.client.transport import Transport
lazy from beliefdb.client.wsgi_transport import WsgiTransport


class Client(
    WriteMethods,
    ReadMethods,
    QuestionMethods,
    SelectionMethods,
    TrialMethods,
    MonitoringMethods,
    PriorMethods,
    PlotMethods,
    ImportMethods,
):
    """Read and write beliefs on a beliefdb server or, with `Client.local`, in a database. It is thread-safe.

    A rejected request raises a subclass of `beliefdb.errors.Refusal`. A write without a `key` gets a random
    one, so that its retries are applied only once.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, timeout: float = 60, retries: int = 6
    ) -> None:
        """Create a client for the server at `url`.

        `url` and `token` default to BELIEFDB_URL and BELIEFDB_TOKEN. Each attempt waits up to `timeout`
        seconds, and a request is retried up to `retries` times.
        """
        url = url or os.environ.get(settings.URL_ENV_VAR) or settings.DEFAULT_URL
        token = token or os.environ.get(settings.TOKEN_ENV_VAR)
        self.session = Session(HttpTransport(url, token, timeout, retries))

    @classmethod
    def local(cls, database: str | os.PathLike[str] = settings.DEFAULT_DATABASE, create: bool = True) -> Self:
        """Return a client that opens `database`, an SQLite file or a database URL, without a server.

        If `create` is true, the database is created or migrated. A server can use it at the same time.
        """
        return cls.from_transport(WsgiTransport.open_database(os.fspath(database), create))

    @classmethod
    def from_transport(cls, transport: Transport) -> Self:
        """Return a client that sends its requests through `transport`."""
        client = cls.__new__(cls)
        client.session = Session(transport)
        return client

    def close(self) -> None:
        """Close the connections to the server or the database."""
        self.session.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<beliefdb at {self.session.transport.address}>"
