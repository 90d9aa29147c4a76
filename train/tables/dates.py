"""What a model reads from a date: its place in time, in the calendar and in the day.

The parts are Keras's own operations. They work on whole numbers that float32 holds exactly,
so every runtime agrees on them. A missing date is NaN in every part.
"""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from beam_jobs.tables.schema import Column
from train.tables.float64 import in_float64

DAY = 86_400
YEAR_DAYS = 365.25
# After this many training days, the days to come soon reach a season that training has seen.
MOST_OF_A_YEAR = 310
# A cycle of 400 years starts on 1 March 2000, a Wednesday. A year from March ends on its leap day.
_CYCLE_START = 11_017


def parse(text: tf.Tensor) -> tf.Tensor:
    """Stored ISO 8601 text to float64 seconds since 1970, inside a TensorFlow graph."""
    missing = tf.equal(text, "")
    whole = tf.where(missing, "1970-01-01", text)
    whole = tf.where(tf.strings.length(whole) > 10, whole, whole + "T00:00:00")
    year, month, day, hour, minute, second = (
        tf.strings.to_number(tf.strings.substr(whole, start, length), tf.float64)
        for start, length in ((0, 4), (5, 2), (8, 2), (11, 2), (14, 2), (17, 9))
    )
    years, month = year - 2000 + (month - 3) // 12, (month - 3) % 12
    leap_days = years // 4 - years // 100 + years // 400
    days = _CYCLE_START + 365 * years + leap_days + (153 * month + 2) // 5 + day - 1
    seconds = days * DAY + hour * 3600 + minute * 60 + second
    return tf.where(missing, tf.constant(np.nan, tf.float64), seconds)


def days_and_seconds(seconds: Any) -> Any:
    """float64 seconds since 1970 to float32 pairs: the day, and the second of that day."""
    days = ops.floor(in_float64(1 / DAY, 1e-9)(seconds))
    rest = keras.layers.Add(dtype="float64")([seconds, in_float64(-DAY, 0.0)(days)])
    return ops.stack([ops.cast(days, "float32"), ops.cast(rest, "float32")], axis=-1)


def parts(dates: Any, columns: list[Column]) -> list[dict[str, Any]]:
    """For each column of `days_and_seconds`, its parts by name, each of shape [rows].

    A part whose period the training rows do not span is left out: later rows would hold values of
    it that were never seen, and the trend already tells the seen ones apart.
    """
    found: list[dict[str, Any]] = []
    for place, column in enumerate(columns):
        first, last = np.array(column.quantiles or [0])[[0, -1]] // DAY
        days, second = dates[:, place, 0], dates[:, place, 1]
        own = {"trend": (days - float(first)) * DAY + second, "second_of_day": second}
        if place:
            gap = dates[:, place] - dates[:, place - 1]
            own["since_previous"] = gap[:, 0] * DAY + gap[:, 1]
        span, days = last - first + 1, days - _CYCLE_START
        if span >= 7:
            own["weekday"] = _remainder(days + 2, 7)
        if span >= 31:
            day_of_century = _quotient(_remainder(4 * days + 3, 146_097), 4)
            day_of_year = _quotient(_remainder(4 * day_of_century + 3, 1461), 4)
            month = _quotient(5 * day_of_year + 2, 153)
            own["day_of_month"] = day_of_year - _quotient(153 * month + 2, 5)
            if span >= MOST_OF_A_YEAR:
                own |= {"month": month, "day_of_year": day_of_year}
        found.append(own)
    return found


def cycles(own: dict[str, Any]) -> list[Any]:
    """Waves in which the end of a day, a week or a year meets its start."""
    periods = {"second_of_day": DAY, "weekday": 7, "day_of_year": YEAR_DAYS}
    return [
        wave(own[name] * (2 * math.pi / period))
        for name, period in periods.items()
        if name in own
        for wave in (ops.sin, ops.cos)
    ]


def _quotient(whole: Any, divisor: int) -> Any:
    return ops.floor((whole + 0.5) * (1 / divisor))


def _remainder(whole: Any, divisor: int) -> Any:
    return whole - divisor * _quotient(whole, divisor)
