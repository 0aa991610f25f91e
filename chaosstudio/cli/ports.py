"""Finding and checking ports to listen on."""

import errno
import socket

from chaosstudio.cli.errors import CommandFailed


def require_free(host: str, port: int, option: str) -> None:
    """Fail if the port is in use. The web server would otherwise share it in silence."""
    try:
        _listen(host, port).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandFailed(f"Port {port} is in use. Choose another with {option}.") from None
        raise CommandFailed(f"Cannot listen on {host}:{port}: {error.strerror}.") from None


def default_or_free_ports() -> tuple[int, int]:
    try:
        with _listen("127.0.0.1", 8000), _listen("127.0.0.1", 8001):
            return 8000, 8001
    except OSError:
        with _listen("127.0.0.1", 0) as web, _listen("127.0.0.1", 0) as proxy:
            return web.getsockname()[1], proxy.getsockname()[1]


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family)
