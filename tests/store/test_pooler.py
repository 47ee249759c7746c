"""Test servers that connect to Postgres through PgBouncer."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from beliefdb import Client
from tests.support.postgres import find_free_port
from tests.support.server import Server, is_port_open, wait_until

BELIEF_DEFINITION = {"family": "beta_binomial", "prior": "flat"}
PGBOUNCER_CONFIG_TEMPLATE = """
[databases]
postgres = host=127.0.0.1 port={database_port} user=beliefdb
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
"""


@pytest.fixture
def pgbouncer_url(cluster):
    """Yield the URL of a PgBouncer in transaction mode, with three connections to `cluster`."""
    executable = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not executable:
        pytest.skip("PgBouncer is not installed")
    port = find_free_port()
    config_path = cluster.directory / "pgbouncer.ini"
    config_path.write_text(PGBOUNCER_CONFIG_TEMPLATE.format(database_port=cluster.port, port=port))
    with subprocess.Popen([executable, "--quiet", config_path], user=cluster.user) as process:
        try:
            wait_until(lambda: is_port_open(port))
            yield f"postgresql://beliefdb@127.0.0.1:{port}/postgres"
        finally:
            process.terminate()


def test_servers_share_pgbouncer_in_transaction_mode(pgbouncer_url):
    clients = []

    def observe_and_count_trials(index):
        client = clients[index % 2]
        name = f"b{index % 3}"
        # There are 100 distinct keys per belief, so the requests from index 300 on are duplicates.
        batch = {"belief": name, "key": str(index % 300), "values": [1]}
        client.observe_many([batch], create=BELIEF_DEFINITION)
        return client.get(name, since="2000-01").totals["trials"]

    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        servers = [Server(f"--database={pgbouncer_url}", "--workers=1") for _ in range(2)]
        for server in servers:
            server_url = stack.enter_context(server).url
            clients.append(stack.enter_context(Client(server_url, retries=0)))
        assert max(pool.map(observe_and_count_trials, range(451))) == 100
        beliefs = list(clients[1].beliefs())
        assert [belief.version for belief in beliefs] == [100, 100, 100]
        for belief in beliefs:
            assert clients[0].verify(belief.name)
