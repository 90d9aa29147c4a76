"""Whether one model is better than another, on the held-out examples that they share."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from beam_jobs.common.errors import UserError
from train.scoring import intervals, measures
from train.scoring.outcomes import TARGET, Outcomes, turns
from train.scoring.summary import FEWEST_TO_JUDGE


@dataclasses.dataclass(frozen=True)
class Comparison:
    names: Sequence[str]
    measure: measures.Measure
    count: int
    independent_count: int
    scores: tuple[float, float]
    margin: float  # Half the width of the 95% interval of `difference`.

    @property
    def difference(self) -> float:
        return self.scores[0] - self.scores[1]

    @property
    def better(self) -> str | None:
        """The name of the model that is better by more than chance could make it."""
        if self.independent_count < FEWEST_TO_JUDGE or abs(self.difference) <= self.margin:
            return None
        return self.names[(self.difference > 0) != self.measure.is_share]

    def __str__(self) -> str:
        measure, gap = self.measure, self.difference
        groups = f", in {self.independent_count:,} groups" * (self.independent_count < self.count)
        signed = f"{{:+{measure.format}}}".format
        ends = f"{signed(gap - self.margin)} to {signed(gap + self.margin)}"
        return "\n".join(
            [
                f"On the {self.count:,} held-out examples that they share{groups}:",
                *(
                    f"  {name}: {measure.name} {measure.show(score)}"
                    for name, score in zip(self.names, self.scores, strict=True)
                ),
                f"Difference, first minus second: {signed(gap)} "
                f"(95% interval {ends if np.isfinite(self.margin) else 'unknown'}).",
                self._verdict(),
            ]
        )

    def _verdict(self) -> str:
        if self.independent_count < FEWEST_TO_JUDGE:
            return (
                f"This is too little to judge by: it takes {FEWEST_TO_JUDGE} independent examples."
            )
        if self.better:
            return f"{self.better} is better."
        return "Neither is clearly better: chance could make this difference."


def compare(names: Sequence[str], first: Outcomes, second: Outcomes) -> Comparison:
    first, second = _shared(first, second)
    if not len(first.targets):
        raise UserError(
            f"{names[0]} and {names[1]} share no held-out example. Train both on one --dataset, or "
            "score each on the same new data with train.evaluate --input."
        )
    # Any other measure of classes would need the same list of them.
    is_alike = (
        first.outputs.shape == second.outputs.shape and (first.targets == second.targets).all()
    )
    measure = measures.headline(first) if is_alike else measures.usual(first)
    if intervals.count_groups(second) < intervals.count_groups(first):
        first = dataclasses.replace(first, groups=second.groups)
    groups, margin = intervals.count_groups(first), intervals.difference(measure, first, second)[1]
    if measure.is_share and margin < 1e-9:  # Models that agree here may still differ elsewhere.
        margin = intervals.wilson(0, groups)[1] or 0.0
    scores = measure(first), measure(second)
    return Comparison(names, measure, len(first.targets), groups, scores, margin)


def _shared(first: Outcomes, second: Outcomes) -> tuple[Outcomes, Outcomes]:
    """Examples are the same if they agree in all that both models' datasets stored of them."""
    common = sorted(first.identity.keys() & second.identity.keys())
    if common == [TARGET]:  # Equal targets alone prove nothing.
        return first.take(np.zeros(0, int)), second.take(np.zeros(0, int))
    rows = np.concatenate([np.stack([x.identity[n] for n in common], 1) for x in (first, second)])
    kinds = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_inverse=True)[1]
    keys = [own * len(rows) + turns(own) for own in np.split(kinds, [len(first.targets)])]
    _, ours, theirs = np.intersect1d(keys[0], keys[1], return_indices=True)
    order = np.argsort(ours)
    return first.take(ours[order]), second.take(theirs[order])
