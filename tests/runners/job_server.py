"""Beam's portable job service, kept to loopback. Prints its port, and ends with its input."""

import sys

from apache_beam.runners.portability.local_job_service import LocalJobServicer
from grpc._server import _Server

add_port = _Server.add_insecure_port
_Server.add_insecure_port = lambda self, at: add_port(self, at.replace("[::]", "localhost"))

if __name__ == "__main__":
    service = LocalJobServicer()
    print(service.start_grpc_server(), flush=True)
    sys.stdin.read()
    service.stop()
