"""What an agent starts in place of a stdio server: a pipe to the runner.

It is run as a script, with the standard library alone, so that it starts at once.
"""

import os
import socket
import sys
import threading


def send_input(runner: socket.socket) -> None:
    try:
        while chunk := os.read(0, 1 << 16):
            runner.sendall(chunk)
        runner.shutdown(socket.SHUT_WR)
    except OSError:
        pass


def main(port: str, token: str, target: str) -> int:
    try:
        with socket.socket() as runner:
            runner.connect(("127.0.0.1", int(port)))
            runner.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            runner.sendall(f"{token} {target}\n".encode())
            threading.Thread(target=send_input, args=(runner,), daemon=True).start()
            while chunk := runner.recv(1 << 16):
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
    except OSError as error:
        sys.stderr.write(f"Chaos Studio: the run of the target '{target}' is over ({error}).\n")
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
