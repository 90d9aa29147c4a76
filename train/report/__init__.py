"""What the reports of photo and table models share. Their templates extend "model.html"."""

from collections.abc import Collection, Mapping
from typing import Any

from beam_jobs.common import page
from train.report import charts
from train.runs.folder import HISTORY, ModelFolder
from train.scoring import summary
from train.scoring.outcomes import Scores


def render(
    package: str,
    template: str,
    folder: ModelFolder,
    scores: Mapping[str, Scores],
    unused: Collection[str] = (),
    **values: Any,
) -> str:
    """The last of `scores` is the headline. For a classifier, pass `classes=by_class(...)`.

    `unused` names the settings that had no effect on the run.
    """
    record = folder.record()
    assert record is not None
    last = list(scores.values())[-1]
    return page.render(
        [package, __name__],
        template,
        title=f"Model trained on {record.dataset}",
        scores=scores,
        measure=summary.headline(last),
        interval=summary.show_interval(last),
        cautions=summary.cautions(last),
        settings={
            name: "auto" if value is None else value
            for name, value in record.settings.items()
            if name not in unused
        },
        kept_epoch=record.kept_epoch,
        curves=charts.training_curves(folder.read(HISTORY)) if folder.has(HISTORY) else {},
        **{"classes": None} | values,
    )
