"""Rebuilds a dataset in a forked child for each line of input, and breaks the child on the way.

A line is "FAULT N MAX_SIDE": "kill" or "full" at the Nth file operation, or never if N is 0. The
answer is how many operations were made, 0 after an OSError, or -9. Forking saves the imports.
"""

import errno
import os
import signal
import sys

import beam_jobs.images.pipeline  # noqa: F401
from beam_jobs.images.job import features
from tests.images.drawn import ingest

EVENTS = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir")


def child(source, path, max_side, fault, moment):
    operations = 0

    def count(event, arguments):
        nonlocal operations
        if event in EVENTS and (event == "os.remove" or "/data/" in str(arguments[0])):
            operations += 1
            if operations == moment and fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if operations == moment:
                raise OSError(errno.ENOSPC, "No space left on device")

    sys.addaudithook(count)
    sys.stdout = sys.stderr
    try:
        ingest(source, path, max_side=max_side)
    except OSError:
        os._exit(0)
    os._exit(operations)


if __name__ == "__main__":
    features()
    for line in sys.stdin:
        fault, moment, max_side = line.split()
        if not (pid := os.fork()):
            child(*sys.argv[1:], int(max_side), fault, int(moment))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
