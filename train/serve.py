"""Serves a model on this machine: a page to try it, and POST /predict for programs.

python -m train.serve --model_dir=M [--port=8000]
"""

import importlib.util

from absl import flags

from beam_jobs.common import command
from beam_jobs.common.errors import UserError
from train.flags import define_model, open_model, refuse_arguments

_PORT = flags.DEFINE_integer("port", 8000, "The port, on 127.0.0.1. 0 takes a free one.", 0, 65535)
_MEGABYTES = flags.DEFINE_integer("max_megabytes", 32, "The size of the largest request.", 1)
define_model()


def main(arguments: list[str]) -> None:
    refuse_arguments(arguments)
    if not all(map(importlib.util.find_spec, ("flask", "waitress"))):
        raise UserError(
            "This needs the serve extra. In the project's folder: pip install '.[serve]'"
        )
    from train.serving.server import create_server

    server = create_server(open_model(), _PORT.value, _MEGABYTES.value)
    print(f"Open http://127.0.0.1:{server.effective_port}/ to try it. Ctrl-C stops.", flush=True)
    server.run()


if __name__ == "__main__":
    command.run(main)
