"""A Redis primary and its replica on TLS, behind one address, as a hosted service has them."""

import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
import redis
import trustme

from deploy.local import NotInstalled, await_port, program
from deploy.ports import reserve_ports
from tests.support.processes import eventually


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.tls_ports[0])) as node:
            for end in (node, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_copy, args=(node, self.request), daemon=True).start()
            _copy(self.request, node)


class RedisPair(socketserver.ThreadingTCPServer):
    """Like a name in DNS, the address leads only new connections to a new primary."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, authority_file):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.bare_url = f"rediss://127.0.0.1:{self.server_address[1]}/1"
        self.url = f"{self.bare_url}?ssl_ca_certs={authority_file}"
        ports = reserve_ports(4)
        self.tls_ports, self.plain_ports = ports[:2], ports[2:]

    @property
    def primary(self):
        return redis.Redis("127.0.0.1", self.plain_ports[0], db=1)

    @property
    def replica(self):
        return redis.Redis("127.0.0.1", self.plain_ports[1], db=1)

    def replicate(self):
        self.replica.replicaof("127.0.0.1", self.plain_ports[0])
        eventually(lambda: self.replica.info("replication")["master_link_status"] == "up")

    def fail_over(self):
        """Swap the two with no loss. The old primary then gets no more updates."""
        self.replicate()
        self.primary.execute_command("FAILOVER")
        eventually(lambda: self.replica.info("replication")["role"] == "master")
        self.swap()
        eventually(lambda: self.replica.info()["master_failover_state"] == "no-failover")
        self.replica.config_set("masterauth", "a-wrong-password")
        self.primary.client_kill_filter(_type="replica")

    def swap(self):
        self.tls_ports.reverse(), self.plain_ports.reverse()


@contextmanager
def redis_pair(folder):
    try:
        server = program("redis-server", "redis-server")
    except NotInstalled as missing:
        pytest.skip(str(missing))
    authority, pem = trustme.CA(), folder / "redis.pem"
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    with RedisPair(folder / "authority.pem") as pair, ExitStack() as stack:
        for tls_port, port in zip(pair.tls_ports, pair.plain_ports, strict=True):
            options = {
                "bind": "127.0.0.1",
                "port": port,
                "tls-port": tls_port,
                "tls-cert-file": pem,
                "tls-key-file": pem,
                "tls-auth-clients": "no",
                "dbfilename": f"{port}.rdb",
                "repl-diskless-sync-delay": 0,
            }
            words = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
            node = subprocess.Popen([server, *words], cwd=folder, stdout=subprocess.DEVNULL)
            stack.enter_context(node), stack.callback(node.kill)
            await_port(port)
        threading.Thread(target=pair.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(pair.shutdown)
        yield pair
