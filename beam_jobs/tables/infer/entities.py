"""Finding an entity with many rows, such as a patient or a device.

A model can recognize an entity and recall its target, so a random split would flatter it. A
category such as a town looks much the same, but new rows will have the old towns. No one sign
tells the two apart, so several are counted.
"""

import re
from collections.abc import Collection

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
    r"|manufact|species|breed|colou?r|job|occupation|dep[at]|status|age$|year|month|week|day|hour)"
)
_FEWEST, _FEWEST_SHUFFLED = 5, 12
_COLUMNS_TRIED = 50


def find_entity(sample: Sample, counters: Collection[str]) -> str | None:
    """The column that names it. The sample must hold no copies of a row.

    A counter that starts again may be an index, or the same patients at their next visit.
    """
    merits = {name: _merit(name, sample, name in counters) for name in sample.candidates}
    found = {name: merit for name, merit in merits.items() if merit}
    best = max(found, key=found.__getitem__, default=None)
    if best and not _is_label(sample.values[best]):  # A measure that each entity has one of.
        return next(iter(other_names(sample, best)), best)
    return best


def other_names(sample: Sample, entity: str) -> list[str]:
    """The column itself, and any that only says the same, such as a name beside an id."""
    owners = codes(sample.values[entity])

    def is_same(values: pa.Array) -> bool:
        own = codes(values)
        return _is_label(values) and own.max() == owners.max() == joined(own, owners).max()

    return [name for name in sample.candidates if is_same(sample.values[name])]


def _merit(name: str, sample: Sample, is_counter: bool) -> tuple[float, ...]:
    """Empty if the column names no entity. Otherwise, the larger the surer."""
    rows = np.flatnonzero(is_present(sample.values[name]))
    if len(rows) < max(10, len(sample) / 2):
        return ()
    values = sample.values[name].take(rows)
    owners = codes(values)
    counts, pairs = np.bincount(owners), equal_pairs(owners)
    siblings = 2 * pairs / len(rows) / sample.share
    if pairs < 10 or siblings < 0.5 or counts.max() > 0.4 * len(rows):
        return ()
    if len(counts) < _FEWEST:
        return ()
    target = codes(sample.target.take(rows))
    likeness, neighbours = _likeness(owners, target, bool(sample.schema.class_names))
    tells_target = likeness > 0.1 + 3 / np.sqrt(len(rows) - len(counts))
    # If so few decide the class, holding them out would leave classes untaught.
    is_few = len(counts) < 2 * len(sample.schema.class_names)
    if is_few and tells_target:
        return ()
    is_label = _is_label(values)
    is_text = pa.types.is_string(values.type)
    # If neighbouring numbers have like targets, it is a measure, such as a number of rooms.
    is_measure = tells_target and not is_text and neighbours >= likeness / 2
    is_named = is_label and bool(_ENTITY.fullmatch(words(name)))
    # A bare "engine" or "device" may hold its size or its kind, as in 1197 or "Galaxy S21".
    if is_named and words(name) in ("engine", "device") and (is_text or is_measure):
        is_named = _is_serial(values)
    if is_named and (tells_target or not is_counter):
        return 9, likeness
    if is_few or len(sample.candidates) == 1 or _CATEGORY.search(words(name)):
        return ()

    serial = is_label and (bool(_ID.search(words(name))) or _is_serial(values))
    in_runs = bool(np.count_nonzero(np.diff(owners)) < 1.2 * len(counts))
    tells_target &= not is_measure
    if not (tells_target or (serial and in_runs)):
        return ()
    traits, shows = _in_other_columns(name, sample, rows, owners)
    strong = tells_target and likeness > 0.5
    # Categories can be numbered and telling too, but they are few and large.
    size = siblings / len(counts)
    if len(counts) < _FEWEST_SHUFFLED:
        is_entity = serial and in_runs and strong
    elif not tells_target:
        is_entity = traits or shows
    else:
        signs = (serial and (size <= 1 or shows or in_runs)) + in_runs + traits + strong
        is_entity = (is_label and signs >= 2) or (likeness >= 0.9 and size <= 2.5)
    return (is_label, serial + in_runs + traits, likeness) if is_entity else ()


def _is_label(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or whole_numbers(values) is not None


def _likeness(owners: np.ndarray, values: np.ndarray, classes: bool) -> tuple[float, float]:
    """How alike one owner's values are: 0 if no more than any two rows', and 1 if equal.

    Then the same for owners whose numbers are next to each other. For ids that is about 0.
    """
    counts = np.bincount(owners)
    if classes:
        chance, firsts = agreement(values), values[np.unique(owners, return_index=True)[1]]
        within = equal_pairs(joined(owners, values)) / equal_pairs(owners)
        beside, room = float(np.mean(firsts[1:] == firsts[:-1])), max(1 - chance, 1e-9)
        return (within - chance) / room, (beside - chance) / room
    centred, variance = values - values.mean(), max(values.var(), 1e-9)
    means = np.bincount(owners, centred) / counts
    within = np.sum((centred - means[owners]) ** 2) / (len(owners) - len(counts))
    return float(1 - within / variance), float(np.mean(means[1:] * means[:-1]) / variance)


def _is_serial(values: pa.Array) -> bool:
    """Whether the values look handed out: 101, 102, 103, or P-17 and P-18."""
    if pa.types.is_string(values.type):
        return pc.match_substring_regex(values, r"^\S*( ?\d)\S*$").true_count > 0.9 * len(values)
    numbers = np.unique(values.to_numpy())
    return bool(np.ptp(numbers) < 1.2 * len(numbers))


def _in_other_columns(
    name: str, sample: Sample, rows: np.ndarray, owners: np.ndarray
) -> tuple[bool, bool]:
    """Whether a column such as age is fixed for each owner, and a measure tells them apart."""
    traits = shows = False
    for other in [other for other in sample.candidates if other != name][:_COLUMNS_TRIED]:
        values = sample.values[other]
        own = codes(values.take(rows))
        if own.max() > owners.max() and not pa.types.is_string(values.type):
            likeness, neighbours = _likeness(owners, own, classes=False)
            shows |= likeness > 0.3 and neighbours < likeness / 2
        elif own.max() < owners.max() and agreement(own) < 0.7:
            traits |= equal_pairs(joined(owners, own)) >= 0.98 * equal_pairs(owners)
    return traits, shows
