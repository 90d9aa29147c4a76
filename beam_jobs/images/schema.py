"""What a stored set of photos is. Imports nothing slow."""

import dataclasses
from typing import Any, Self

from beam_jobs.dataset.splits import SplitRule


@dataclasses.dataclass(frozen=True)
class PhotoSchema:
    labels: list[str]
    max_side: int
    # Split -> how many photos it holds, counting duplicates once.
    groups: dict[str, int] = dataclasses.field(default_factory=dict)
    split: SplitRule = dataclasses.field(default_factory=SplitRule)
    bits: int = 16  # That the values of 16-bit photos use. Format version 1 assumed all.

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    identity = for_model = to_json

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return dataclasses.replace(cls(**fields), split=SplitRule(**fields.get("split", {})))
