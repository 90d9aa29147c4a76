"""Finding an entity with many rows, such as a patient or a device.

A model can recognize an entity and recall its target, so a random split would flatter it. A
category such as a town looks much the same, but new rows will have the old towns. No one sign
tells the two apart, so several are counted.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.tables.infer.sample import (
    Sample,
    agreement,
    codes,
    equal_pairs,
    is_present,
    joined,
    whole_numbers,
    words,
)

_ID_WORDS = r"( ?(id|no|nr|num|number|code|key|name|uid))"
_ENTITY = re.compile(
    r"(id (of |de |del )?)?(patient|subject|subj|participant|person|individual|customer|cust|client"
    r"|user|account|member|student|employee|respondent|household|speaker|player|animal|device"
    rf"|machine|sensor|engine|vehicle|session|store|shop){_ID_WORDS}?"
    rf"|(group|unit|site|case){_ID_WORDS}|u?id"
)
_ID = re.compile(r"\b(id|uid|uuid|guid)\b")
# Kinds of thing that come again in new rows, in a few languages.
_CATEGORY = re.compile(
    r"\b(cit[yt]a?|town|stadt|ville|ciudad|cidade|state|countr|land|pays|pais|count[yi]|region|provinc"
    r"|district|neighbo|zip|post|plz|[ck]ateg|typ|tipo|kind|class|genre|brand|ma[kr][ekcq]|model"
    r"|species|breed|colou?r|job|occupation|dep[at]|status|age$|year|month|week|day|hour)"
)
_FEWEST_NAMED, _FEWEST_UNNAMED = 5, 12
_TRAITS_TRIED = 50


def find_entity(sample: Sample) -> str | None:
    """The column that names it. The sample must hold no copies of a row."""
    target = codes(sample.target)
    merits = {name: _merit(name, sample, target) for name in sample.candidates}
    found = {name: merit for name, merit in merits.items() if merit}
    return max(found, key=found.__getitem__, default=None)


def other_names(sample: Sample, entity: str) -> list[str]:
    """The column itself, and any that only says the same, such as a name beside an id."""
    owners = codes(sample.values[entity])

    def is_same(values: pa.Array) -> bool:
        own = codes(values)
        is_label = pa.types.is_string(values.type) or whole_numbers(values) is not None
        return is_label and own.max() == owners.max() == joined(own, owners).max()

    return [name for name in sample.candidates if is_same(sample.values[name])]


def _merit(name: str, sample: Sample, target: np.ndarray) -> tuple[float, ...]:
    """Empty if the column names no entity. Otherwise, the larger the surer."""
    rows = np.flatnonzero(is_present(sample.values[name]))
    if len(rows) < max(10, len(sample) / 2):
        return ()
    values, target = sample.values[name].take(rows), target[rows]
    owners = codes(values)
    counts, pairs = np.bincount(owners), equal_pairs(owners)
    siblings = 2 * pairs / len(rows) / sample.share
    if pairs < 10 or siblings < 0.5 or counts.max() > 0.4 * len(rows):
        return ()
    if len(counts) < max(_FEWEST_NAMED, 2 * len(sample.schema.class_names)):
        return ()
    is_text = pa.types.is_string(values.type)
    is_label = is_text or whole_numbers(values) is not None
    likeness = _likeness(owners, target, bool(sample.schema.class_names))
    if is_label and _ENTITY.fullmatch(words(name)):
        return 9, likeness
    noise = 3 / np.sqrt(len(rows) - len(counts))
    if len(counts) < _FEWEST_UNNAMED or likeness < 0.1 + noise or _CATEGORY.search(words(name)):
        return ()

    arbitrary = is_text or _neighbours_likeness(owners, target) < likeness / 2
    in_runs = bool(np.count_nonzero(np.diff(owners)) < 1.2 * len(counts))
    if not (arbitrary or in_runs):  # A measure, such as a number of rooms.
        return ()
    marks = [bool(_ID.search(words(name))) or _is_serial(values), in_runs]
    marks.append(_has_traits(name, sample, rows, owners))
    signs = sum(marks) + (likeness > 0.5)
    gives_answer = arbitrary and likeness >= 0.9 and len(counts) >= 20
    if gives_answer or (is_label and (all(marks) or (arbitrary and signs >= 2))):
        return is_label, signs, likeness
    return ()


def _likeness(owners: np.ndarray, target: np.ndarray, classes: bool) -> float:
    """How alike one owner's targets are: 0 if no more than any two rows', and 1 if equal."""
    if classes:
        chance, within = (
            agreement(target),
            equal_pairs(joined(owners, target)) / equal_pairs(owners),
        )
        return (within - chance) / max(1 - chance, 1e-9)
    counts = np.bincount(owners)
    errors = target - (np.bincount(owners, target) / counts)[owners]
    return 1 - errors @ errors / (len(owners) - len(counts)) / max(target.var(), 1e-9)


def _neighbours_likeness(owners: np.ndarray, target: np.ndarray) -> float:
    """The same for rows whose numbers are next to each other. For ids that is about 0."""
    means = np.bincount(owners, target - target.mean()) / np.bincount(owners)
    return float(np.mean(means[1:] * means[:-1]) / target.var())


def _is_serial(values: pa.Array) -> bool:
    """Whether the values look handed out: 101, 102, 103, or P-17 and P-18."""
    if pa.types.is_string(values.type):
        return pc.match_substring_regex(values, r"^\S*( ?\d)\S*$").true_count > 0.9 * len(values)
    numbers = np.unique(values.to_numpy())
    return bool(np.ptp(numbers) < 1.2 * len(numbers))


def _has_traits(name: str, sample: Sample, rows: np.ndarray, owners: np.ndarray) -> bool:
    """Whether another column, such as age or sex, varies between owners but never within one."""
    pairs = equal_pairs(owners)
    for other in [other for other in sample.candidates if other != name][:_TRAITS_TRIED]:
        trait = codes(sample.values[other].take(rows))
        varies = agreement(trait) < 0.7 and trait.max() < owners.max()
        if varies and equal_pairs(joined(owners, trait)) >= 0.98 * pairs:
            return True
    return False
