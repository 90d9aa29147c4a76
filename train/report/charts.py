"""Charts as SVG. The browser sets their text, so names in any script show."""

import contextlib
import csv
import io
import warnings
from collections.abc import Iterator

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from beam_jobs.common.page import data_uri

TRAIN, VALIDATION, TEST = "#2f6fd0", "#e08a1e", "#2a9d6f"
MAX_POINTS = 500
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "text.parse_math": False,  # A dollar sign in a user's name is only that.
}


@contextlib.contextmanager
def chart(into: dict[str, str], title: str) -> Iterator[Axes]:
    """Axes to draw on. Afterwards `into[title]` is the picture, for the template's `pictures`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((4.6, 3.2), layout="tight")
        yield figure.add_subplot(title=title)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    into[title] = data_uri(svg.getvalue(), "image/svg+xml")


def training_curves(history: bytes) -> dict[str, str]:
    rows = csv.DictReader(io.StringIO(history.decode()))
    losses, epochs = [], []
    for row in rows:
        if row["loss"]:
            losses.append(float(row["loss"]))
        else:
            epochs.append(row)

    def by_epoch(column: str) -> tuple[range, list[float]]:
        return range(1, len(epochs) + 1), [float(row[column]) for row in epochs]

    pictures: dict[str, str] = {}
    with chart(pictures, "Loss by batch") as axes:
        runs = np.array_split(np.arange(len(losses)), max(1, min(MAX_POINTS, len(losses))))
        means = [np.mean(losses[run[0] : run[-1] + 1]) for run in runs if len(run)]
        axes.plot([run[-1] + 1 for run in runs if len(run)], means, color=TRAIN, linewidth=1)
        axes.set_xlabel("step")
    for column in [name for name in rows.fieldnames or () if name.startswith("validation_")]:
        with chart(pictures, f"{column.partition('_')[2].capitalize()} by epoch") as axes:
            if column == "validation_loss":
                axes.plot(*by_epoch("train_loss"), ".-", color=TRAIN, label="train")
            axes.plot(*by_epoch(column), ".-", color=VALIDATION, label="validation")
            axes.set_xlabel("epoch")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            axes.legend()
    return pictures
