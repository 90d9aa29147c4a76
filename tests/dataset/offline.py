"""Runs a module, and ends the process before it can look up a host or open a port.

Usage: python offline.py MODULE ARGUMENTS...
"""

import os
import runpy
import sys


def refuse(event, arguments):
    # Importing urllib3 binds a loopback socket for an instant, to learn whether IPv6 works.
    binds_outside = event == "socket.bind" and arguments[1][0] != "::1"
    if binds_outside or event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print(f"Tried to use the network: {event} {arguments}", file=sys.stderr, flush=True)
        os._exit(99)


if __name__ == "__main__":
    sys.addaudithook(refuse)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
