"""Giving up a request over TLS, as a model provider's is."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trustme

from chaosstudio.net.interrupting import Interruptible


def test_a_request_that_is_given_up_is_closed_on_the_server_too():
    authority, received = trustme.CA(), []
    theirs, ours = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(theirs)
    authority.configure_trust(ours)

    def never_answer(listener):
        with theirs.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.settimeout(5)
            received.append(connection.recv(4096))
            return connection.recv(1)

    def give_up():
        if received:
            raise InterruptedError

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        httpx.Client(verify=ours, trust_env=False, timeout=30) as client,
        ThreadPoolExecutor() as pool,
    ):
        url, rest = (
            f"https://127.0.0.1:{listener.getsockname()[1]}",
            pool.submit(never_answer, listener),
        )
        with pytest.raises(InterruptedError):
            Interruptible().run(lambda trace: client.get(url, extensions={"trace": trace}), give_up)

        assert rest.result() == b""
