"""A mail server on loopback that keeps what it takes, and knows no user named `gone`."""

import socketserver
import threading
from contextlib import contextmanager
from email import message_from_bytes


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 Ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 Go on\r\n")
                body = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(message_from_bytes(body))
            self.wfile.write(b"550 No such user\r\n" if b"<gone@" in line else b"250 OK\r\n")


@contextmanager
def mail_server():
    with socketserver.TCPServer(("127.0.0.1", 0), _Session) as server:
        server.mails = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
