"""What the job tells its user: a short summary, and report.html."""

import collections
import dataclasses
import functools
import itertools
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_jobs.common.errors import first_few
from beam_jobs.common.page import render
from beam_jobs.dataset.rejected import load_parts
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.ingest import Results
from beam_jobs.tables import drift
from beam_jobs.tables.infer.roles import FREE_TEXT
from beam_jobs.tables.infer.times import as_date
from beam_jobs.tables.infer.types import NOT_READ
from beam_jobs.tables.plan import GROUP_NUMBER, Plan
from beam_jobs.tables.schema import Column

MAX_CHARTS = 300
_BINS = 20


@dataclasses.dataclass(frozen=True)
class Outcome:
    name: str
    plan: Plan
    statistics: dict[str, list[Column]]
    results: Results
    ignored: Sequence[str]

    @functools.cached_property
    def rows(self) -> dict[str, int]:
        return {split: count for split in SPLITS if (count := self.results.stored(split))}

    @functools.cached_property
    def drifts(self) -> list[dict[str, tuple[float, bool]]]:
        """For each column, split -> its distance from train, and whether that is notable."""
        found: list[dict[str, tuple[float, bool]]] = [{} for _ in self.statistics["train"]]
        for split in list(self.rows)[1:]:
            sizes = self.rows["train"], self.rows[split]
            for index, train in enumerate(self.statistics["train"]):
                gap = drift.distance(train, self.statistics[split][index], *sizes)
                found[index][split] = gap, not train.excluded and drift.is_notable(gap, *sizes)
        return found


def summary(outcome: Outcome) -> str:
    schema = outcome.plan.schema
    kinds = collections.Counter(column.kind for column in schema.features)
    dated = f", {kinds['date']:,} of dates" if kinds["date"] else ""
    classes = f", {len(schema.class_names):,} classes" if schema.class_names else ""
    splits = ", ".join(f"{count:,} {split}" for split, count in outcome.rows.items())
    notes = _notes(outcome)
    if len(notes) > 12:
        notes[10:] = [f"The report has {len(notes) - 10:,} more notes."]
    return "\n".join(
        [
            f"Stored {sum(outcome.rows.values()):,} of {outcome.plan.found:,} rows: {splits}.",
            f"Target: {schema.target} ({schema.task}{classes}). "
            f"Inputs: {kinds['number']:,} numeric, {kinds['category']:,} categorical{dated}.",
            *notes,
        ]
    )


def page(outcome: Outcome) -> str:
    train, target = outcome.statistics["train"], outcome.plan.schema.target
    order = sorted(range(len(train)), key=lambda index: train[index].name != target)
    columns = [
        {
            "column": train[index],
            "drifts": outcome.drifts[index],
            "chart": _chart(outcome, index) if rank < MAX_CHARTS else None,
        }
        for rank, index in enumerate(order)
    ]
    return render(
        [__package__],
        "report.html",
        title=f"Dataset {outcome.name}",
        schema=outcome.plan.schema,
        rows=outcome.rows,
        left_out=outcome.plan.found - sum(outcome.rows.values()),
        notes=_notes(outcome),
        columns=columns,
        as_date=as_date,
        rejected=list(itertools.islice(load_parts(outcome.results.rejected), 100)),
    )


def _notes(outcome: Outcome) -> list[str]:
    plan, schema = outcome.plan, outcome.plan.schema
    notes = [schema.split.sentence]
    if unusable := outcome.results.unusable:
        notes.append(f"Rows that cannot be used: {unusable:,}. See rejected.csv.")
    topics: collections.Counter[str] = collections.Counter()
    for part in sorted(part for part in outcome.results.rejected if part.harmless):
        topics[part.topic] += part.items
    shared = topics.pop("", 0)
    notes += [
        f"Left out {n:,} row{'s, since each' if n > 1 else ' that'} {why}. See rejected.csv."
        for why, n in topics.items()
    ]
    if shared:
        notes.append(
            f"Rows left out because a held-out split of yours has them too: {shared:,}. "
            "See rejected.csv."
        )
    if not schema.features:
        notes.append("No column is left for a model to learn from.")
    for column in (own for own in schema.columns if own.excluded not in ("", GROUP_NUMBER)):
        advice = f" To put it back, pass --keep={shlex.quote(column.name)}"
        notes.append(
            f"{column.name} {column.excluded}, so the model will not use it."
            + advice * (column.excluded != FREE_TEXT)
        )
    if outcome.ignored:
        notes.append(f"Ignored, and not stored: {first_few(outcome.ignored, 5)}.")
    if schema.chance_repeats:
        notes.append("The columns have so few values that equal rows are taken as separate cases.")
    trained = next(c for c in outcome.statistics["train"] if c.name == schema.target)
    if absent := sorted(set(schema.class_names) - set(trained.vocabulary)):
        notes.append(f"Classes with no training row: {first_few(absent, 5)}.")
    pairs = zip(schema.columns, outcome.drifts, strict=True)
    drifting = [c.name for c, gaps in pairs if any(notable for _, notable in gaps.values())]
    if drifting and not schema.split.column:  # Later rows and other entities are bound to differ.
        notes.append(f"Train differs from validation or test in: {first_few(drifting, 5)}.")
    # The summary shows only the first notes, and no file may go unread without a word.
    unread = [note for note in plan.notes if note.startswith(NOT_READ)]
    return [notes[0], *unread, *notes[1:], *(n for n in plan.notes if n not in unread)]


def _chart(outcome: Outcome, index: int) -> dict[str, Any] | None:
    """Labels, and for each split the share of its rows under each label."""
    columns = {split: outcome.statistics[split][index] for split in outcome.rows}
    train = columns["train"]
    if train.vocabulary:
        labels = train.vocabulary[: drift.TOP_VALUES]
        bars = {s: drift.shares(c, labels, outcome.rows[s]) for s, c in columns.items()}
    elif train.quantiles:
        # The outermost values join the end bars, or one outlier would flatten the rest.
        low, high = train.quantiles[2], train.quantiles[-3]
        edges = np.linspace(low, high, _BINS + 1) if low < high else low + np.array([-1, 1])
        bars = {
            split: np.diff(drift.share_up_to(column, np.array([-np.inf, *edges[1:-1], np.inf])))
            for split, column in columns.items()
        }
        labels = [as_date(end) if train.kind == "date" else f"{end:.6g}" for end in (low, high)]
    else:
        return None
    top = max(max(shares) for shares in bars.values())
    return {"labels": labels, "bars": {s: b.tolist() for s, b in bars.items()}, "top": top}
