"""flags.cfg, which repeats a run."""

from collections.abc import Sequence

from beam_jobs.common import files
from train.runs.folder import ModelFolder, Record


def flagfile(record: Record, folder: ModelFolder, data_flags: Sequence[str]) -> str:
    """A flagfile has no escapes, so a value with a line break is left out."""
    places = {
        "model_dir": files.real_path(folder.path),
        "data_dir": record.data_dir,
        "dataset": record.dataset,
    }
    values = places | record.settings
    own = [f"--{name}={value}" for name, value in values.items() if value is not None]
    if not all(map(_is_one_line, data_flags)):  # The rest would ingest something else.
        data_flags = ["# The flags of ingest are left out, since one of them has a line break."]
    lines = (
        flag
        if _is_one_line(flag)
        else f"# {flag.partition('=')[0]} has a line break. Give it anew."
        for flag in [*own, *data_flags]
    )
    return "".join(f"{line}\n" for line in lines)


def _is_one_line(flag: str) -> bool:
    return flag.splitlines() == [flag]
