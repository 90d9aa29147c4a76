"""Scores in words, for the terminal and the report."""

from collections.abc import Mapping

from train.scoring.measures import MEASURES, Measure
from train.scoring.outcomes import Scores

FEWEST_TO_JUDGE = 20
TRAINED_ON_UNKNOWN = (
    "The model's folder does not say what it trained on, and its dataset is gone or has changed, "
    "so any training examples here are scored too."
)


def summarize(scores: Mapping[str, Scores]) -> str:
    """A line for each split, then what to know about the last one."""
    lines = [
        f"{split.capitalize().replace('_', '-')}: {_line(own)}" for split, own in scores.items()
    ]
    last = list(scores.values())[-1]
    return "\n".join(filter(None, [*lines, last.get("split"), *cautions(last)]))


def headline(scores: Scores) -> Measure:
    # Format version 1 did not name it.
    return MEASURES[scores.get("headline", "accuracy" if "accuracy" in scores else "rmse")]


def show_interval(scores: Scores) -> str:
    measure = headline(scores)
    low, high = scores.get(f"{measure.key}_interval", (None, None))
    return "unknown" if high is None else f"{measure.show(low)} to {measure.show(high)}"


def cautions(scores: Scores) -> list[str]:
    """Why the headline may not mean what it seems to."""
    found = []
    count: int = scores.get("independent_count") or scores["count"]
    if count < FEWEST_TO_JUDGE:
        found.append(
            f"This is too little to judge the model by: it rests on {count} independent "
            f"example{'s' * (count != 1)}, and it takes {FEWEST_TO_JUDGE}."
        )
    if scores.get("beats_constant_guess") == "no":
        found.append("The model does not beat the constant guess.")
    if scores.get("beats_constant_guess") == "unclear":
        found.append("The model does not beat the constant guess by more than chance could.")
    return found + scores.get("notes", [])


def _line(scores: Scores) -> str:
    measure = headline(scores)
    text = f"{measure.name} {measure.show(scores[measure.key])}"
    text += f" (95% interval {show_interval(scores)})"
    if "mae" in scores:
        text += f", MAE {scores['mae']:.6g}"
    if "r2" in scores:
        text += f", R² {scores['r2']:.3f}"
    text += f" on {scores['count']:,}"
    if scores.get("independent_count", scores["count"]) < scores["count"]:
        text += f" in {scores['independent_count']:,} groups"
    if left_out := scores.get("recrops_left_out"):
        text += f", leaving out {left_out:,} that re-crop training photos"
    if (guess := scores.get(f"constant_guess_{measure.key}")) is not None:
        text += f". A constant guess scores {measure.show(guess)}"
    return f"{text}."
