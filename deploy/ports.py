"""Ports for servers that tests and benchmarks start, which no other process will take."""

import random
import socket

# Below the range from which Linux and macOS give ports to clients and to `bind(0)`.
PORTS = range(20_000, 32_000)
_claims: list[socket.socket] = []


def reserve_ports(count: int) -> list[int]:
    """Return TCP ports that stay this process's own until it ends, whether or not it listens.

    A server may start minutes after its port was chosen, and may be restarted. Meanwhile a UDP
    socket with the same number tells other processes that the port is taken.
    """
    ports: list[int] = []
    for port in random.SystemRandom().sample(PORTS, len(PORTS)):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        ports.append(port)
        if len(ports) == count:
            return ports
    raise OSError(f"Fewer than {count} ports are free from {PORTS.start} to {PORTS.stop}.")
