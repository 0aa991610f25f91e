"""`serve --supervised` as `up` starts it, without the memory that the command line's parser takes.

The arguments are the process, and then its host and port if it listens.
"""

import sys

from chaosstudio.cli.errors import CommandFailed
from chaosstudio.cli.serve import Process, run_process


def main(process: str, host: str = "", port: str = "0") -> None:
    try:
        run_process(Process(process), host, int(port), supervised=True)
    except CommandFailed as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
