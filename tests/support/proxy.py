"""Run an HTTP proxy on loopback that drops responses or substitutes error responses."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def run_unreliable_proxy(server, actions):
    """Yield the URL of a proxy to `server`, and a list that receives the client address of every request.

    Each request consumes the next item of `actions`, and gets "pass" once there is none left:

    - "pass" forwards the request and returns the response;
    - "lose" forwards the request and closes the connection without a response;
    - an integer returns that status with an HTML body, without forwarding the request.
    """
    client_addresses = []

    class ProxyHandler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle_request(self):
            request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            action = actions.pop(0) if actions else "pass"
            client_addresses.append(self.client_address)
            if action == "pass":
                self.write_response(*self.forward_request(request_body))
            elif action == "lose":
                self.forward_request(request_body)
                self.close_connection = True
            else:
                self.write_response(action, [], b"<html>")

        do_GET = do_POST = do_DELETE = handle_request

        def forward_request(self, body):
            with server.open_connection() as connection:
                connection.request(self.command, self.path, body or None, dict(self.headers))
                response = connection.getresponse()
                return response.status, response.getheaders(), response.read()

        def write_response(self, status, headers, body):
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("content-length", "transfer-encoding"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", client_addresses
        proxy.shutdown()
