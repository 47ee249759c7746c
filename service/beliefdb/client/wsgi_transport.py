"""The transport that calls the API's handlers in the caller's process, without a socket."""

from collections.abc import Mapping
from typing import Any, Self

from werkzeug.test import create_environ

from beliefdb.api import environ_keys
from beliefdb.api.app import ApiApp
from beliefdb.api.authentication import AuthMode
from beliefdb.api.direct_dispatch import dispatch_in_process
from beliefdb.auth.permissions import OWNER, Principal
from beliefdb.client.transport import TransportResponse
from beliefdb.ledger import Ledger
lazy from beliefdb.store import migration


class WsgiTransport:
    """Sends requests to `app` on behalf of `principal`, who is already authenticated."""

    def __init__(self, app: ApiApp, principal: Principal) -> None:
        self._app = app
        self._principal = principal
        self.address = app.ledger.database.backend.address

    @classmethod
    def open_database(cls, database_url: str, create: bool) -> Self:
        """Return a transport with every permission. With `create`, it creates or migrates the database."""
        if create:
            migration.upgrade_database(database_url)
        else:
            migration.require_current_schema(database_url)
        return cls(ApiApp(Ledger(database_url), AuthMode.REQUIRED), OWNER)

    def send_request(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], stream: bool
    ) -> TransportResponse:
        """Implement `Transport.send_request`."""
        status_lines: list[str] = []
        response_headers: dict[str, str] = {}

        def start_response(status_line: str, header_pairs: list[tuple[str, str]], *_: Any) -> Any:
            status_lines.append(status_line)
            response_headers.update((name.lower(), value) for name, value in header_pairs)

        environ = create_environ(target, method=method, data=body, headers=headers)
        environ[environ_keys.PRINCIPAL] = self._principal
        chunks = dispatch_in_process(self._app, environ)(environ, start_response)
        return TransportResponse(int(status_lines[0][:3]), response_headers, chunks)

    def close(self) -> None:
        """Close the database connections."""
        self._app.ledger.close()
