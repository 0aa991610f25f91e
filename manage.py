#!/usr/bin/env python
"""Django's management commands, from a checkout. The same as `chaosstudio manage`."""

import sys

from chaosstudio.cli.studio import manage

if __name__ == "__main__":
    manage(sys.argv[1:])
