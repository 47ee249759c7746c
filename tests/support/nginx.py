"""Run nginx on loopback, as a single process whose files are in one directory."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.server import is_port_open, wait_until

_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    server {
        listen 127.0.0.1:%(port)d;
        %(location_block)s
    }
}
"""


@contextmanager
def run_nginx(location_block, directory):
    """Yield the URL of an nginx that serves `location_block`. Skip the test if nginx is not installed."""
    executable = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if executable is None:
        pytest.skip("nginx is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (directory / "nginx.conf").write_text(_CONFIGURATION % {"port": port, "location_block": location_block})
    with subprocess.Popen([executable, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_port_open(port))
            assert process.poll() is None, "nginx did not start"
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
