"""What every command does around its own work. Imports nothing slow, so --help is instant."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable

from absl import app, flags

from beam_jobs.common.errors import UserError


def run(main: Callable[[list[str]], None], *, keep_unknown_flags: bool = False) -> None:
    """Parses flags, calls `main` with the other arguments, and reports mistakes in a few lines."""

    def parse(argv: list[str]) -> list[str]:
        try:
            return flags.FLAGS(argv, known_only=keep_unknown_flags)
        except flags.Error as error:
            sys.exit(f"Error: {error}\nPass --help to list the flags.")

    def guarded(argv: list[str]) -> None:
        logging.getLogger().setLevel(logging.ERROR)
        try:
            main(argv[1:])
        except (UserError, OSError) as error:
            sys.exit(f"Error: {error}")
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            sys.exit(130)

    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    app.run(guarded, flags_parser=parse)


def run_job(main: Callable[[list[str]], None]) -> None:
    """`run` for a Beam job. Its start and end are most of a small job's time."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Jobs have their own threads.
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    atexit.register(gc.freeze)
    run(main, keep_unknown_flags=True)
