"""A mail server on loopback that keeps what it takes, and knows no user named `gone`."""

import re
import socketserver
import threading
from contextlib import contextmanager
from email import message_from_bytes

from tests.support.processes import eventually


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 Ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 Go on\r\n")
                body = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(message_from_bytes(body))
            self.wfile.write(b"550 No such user\r\n" if b"<gone@" in line else b"250 OK\r\n")


class _Server(socketserver.TCPServer):
    @property
    def url(self):
        return f"smtp://127.0.0.1:{self.server_address[1]}"

    def mail_to(self, address, subject):
        """The first such message, once it has come."""

        def matches(mail):
            return mail["To"] == address and subject in mail["Subject"]

        return eventually(lambda: next(filter(matches, self.mails), None))

    def link_to(self, address, subject):
        return re.search(r"http\S+", self.mail_to(address, subject).get_payload())[0]


@contextmanager
def mail_server():
    with _Server(("127.0.0.1", 0), _Session) as server:
        server.mails = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
