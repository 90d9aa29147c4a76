"""The summary and report.html: what a person should look at before training."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence

from beam_jobs.common.errors import quote_few
from beam_jobs.common.page import render
from beam_jobs.dataset import rejected
from beam_jobs.dataset.splits import SPLITS, SplitRule
from beam_jobs.images.discover.describe import Grouping
from beam_jobs.images.grouping import SETS_SHOWN, SIZE_STEPS
from beam_jobs.images.placing import Tally
from beam_jobs.images.plan import Findings
from beam_jobs.images.records import Written
from beam_jobs.images.shrink import Listed
from beam_jobs.ingest import Results

_ROWS_SHOWN = 200
_MOSTLY_BURSTS = 0.3
_REMARKS = {
    "leaked": "Left out, as copies of photos in another of your splits",
    "straddling": "In your held-out splits, but related to a training photo",
    "moved": "Moved to the split of a related photo",
}


@dataclasses.dataclass(frozen=True)
class Outcome:
    name: str
    max_side: int
    results: Results
    grouping: Grouping
    input_notes: Sequence[str]
    input_classes: Sequence[str]  # With or without a usable photo.

    def facts[Fact](self, kind: type[Fact]) -> list[Fact]:
        return [fact for fact in self.results.own["facts"] if isinstance(fact, kind)]

    @functools.cached_property
    def findings(self) -> Findings:
        return self.facts(Findings)[0]

    @functools.cached_property
    def tallies(self) -> list[Tally]:
        return self.facts(Tally)

    @functools.cached_property
    def balance(self) -> dict[str, collections.Counter[str]]:
        balance = {label: collections.Counter[str]() for label in self.findings.labels}
        for tally in self.tallies:
            balance[tally.label] += tally.stored
        return balance

    @functools.cached_property
    def distinct(self) -> dict[str, int]:
        counts = {split: sum(tally.distinct[split] for tally in self.tallies) for split in SPLITS}
        return {split: count for split, count in counts.items() if count}

    @functools.cached_property
    def rule(self) -> SplitRule:
        findings, time = self.findings, self.grouping.time
        change = "--split_by=random picks photos at random instead"
        if time:
            rule = SplitRule("time", f"the latest photos, by {time}; {change}", column=time)
        elif "test" in findings.own_splits:
            rule = SplitRule(
                "own", "your own test photos; take their split away to let --split_by choose"
            )
        elif findings.named:
            rule = SplitRule("group", f"new {self.grouping.what}, each held out whole; {change}")
        elif 2 * len(findings.cut) >= len(findings.labels):
            rule = SplitRule(
                "group", f"other frames of the few clips that each class has; {change}"
            )
        elif findings.in_bursts > _MOSTLY_BURSTS * sum(self.distinct.values()):
            rule = SplitRule(
                "group", f"new bursts and runs of frames, each held out whole; {change}"
            )
        else:
            rule = SplitRule(
                "random",
                "photos picked at random, with copies and related photos kept together; "
                "--split_by=folder or --split_by=COLUMN holds out whole groups instead",
            )
        return dataclasses.replace(rule, sentence=f"The test score measures {rule.sentence}.")

    @functools.cached_property
    def notes(self) -> list[str]:
        (listed,), conflicts = self.facts(Listed), self.findings.examples["conflicts"]
        found = {"Left out, as they have no class": (listed.unlabelled, listed.examples)}
        for kind, what in _REMARKS.items():
            counts, paths = zip(*(tally.remarks[kind] for tally in self.tallies), strict=True)
            found[what] = sum(counts), sorted(itertools.chain(*paths))
        first = [own.photos[0].path for own in conflicts.largest]
        found["Found under two labels (see the report)"] = conflicts.total, first
        stored = {label: own for label, own in self.balance.items() if own}
        classes = {
            "Classes with no usable photos": {*self.input_classes, *self.balance} - stored.keys(),
            "Classes with no training photos": [c for c, own in stored.items() if not own["train"]],
            "Classes that are only in train": [
                c for c, own in stored.items() if [*own] == ["train"]
            ],
            "Classes with under three clips, so that a clip spans splits": self.findings.cut,
        }
        found |= {what: (len(names), sorted(names)) for what, names in classes.items()}
        notes = [
            f"{what}: {quote_few(names, 3, total)}."
            for what, (total, names) in found.items()
            if total
        ]
        if self.findings.mirrored:
            notes.append(f"Mirror images of another class's photo: {self.findings.mirrored:,}.")
        return [*self.input_notes, *notes]


def summary(outcome: Outcome) -> str:
    results, labels = outcome.results, outcome.findings.labels
    splits = ", ".join(f"{results.stored(split):,} {split}" for split in outcome.distinct)
    lines = [
        f"Stored {results.stored():,} photos: {splits}.",
        f"Classes ({len(labels):,}): {quote_few(labels)}.",
        outcome.rule.sentence,
    ]
    if copies := results.stored() - sum(outcome.distinct.values()):
        lines.append(f"Copies of another photo, kept in its split: {copies:,}.")
    if related := outcome.findings.examples["related"].total:
        lines.append(f"Sets of related photos, such as crops or frames of a burst: {related:,}.")
    if listed := sum(part.items for part in results.rejected):
        other = listed - results.unusable
        lines.append(
            f"Not stored, and listed in rejected.csv: {results.unusable:,} unusable photos, and "
            f"{other:,} other files or rows."
        )
    return "\n".join([*lines, *outcome.notes])


def page(outcome: Outcome) -> str:
    results, findings = outcome.results, outcome.findings
    ranges = (f"{low} to {high - 1}" for low, high in itertools.pairwise((1, *SIZE_STEPS)))
    return render(
        [__package__],
        "report.html",
        title=f"Dataset {outcome.name}",
        splits=SPLITS,
        balance=outcome.balance,
        totals={split: results.stored(split) for split in SPLITS},
        largest=max(row.total() for row in outcome.balance.values()),
        distinct=sum(outcome.distinct.values()),
        sentence=outcome.rule.sentence,
        notes=outcome.notes,
        samples=findings.samples,
        sizes=dict(zip([*ranges, f"{SIZE_STEPS[-1]} or more"], findings.sizes, strict=True)),
        max_side=outcome.max_side,
        examples=findings.examples,
        sets_shown=SETS_SHOWN,
        pictures={k: own for part in outcome.facts(Written) for k, own in part.pictures.items()},
        left_out=sum(part.items for part in results.rejected),
        rejected=list(itertools.islice(rejected.load_parts(results.rejected), _ROWS_SHOWN)),
    )
