"""The settings of table models."""

import dataclasses
import math
from typing import Self

from beam_jobs.common.errors import UserError
from beam_jobs.common.settings import setting
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.tables.schema import QUANTILE_COUNT, Schema
from train.runs.datasets import Dataset
from train.runs.settings import Settings, within

# A small table needs more epochs to take enough steps, and a large one needs few.
WANTED_EXAMPLES = 300_000
MAX_EPOCHS = 40
# Generous, since validation on later rows or on a few groups can peak early by luck.
PATIENCE = 12
LEARNING_RATES = {"tabm": 6e-3, "mlp": 4e-3, "linear": 3e-2}
# The first layer's cost grows with this, so a wide table gets narrower embeddings.
EMBEDDED_WIDTH = 384
# Under this many training rows, a tenth of the table is too little to score on.
SMALL_TABLE = 2500
# From this many, little noise is left for more members or a second epoch to average out.
LARGE_TABLE = 1_000_000
# Each class needs a tree in each round, and prediction runs them all.
MAX_ROUNDS, MAX_TREES, MIN_ROUNDS = 600, 3000, 100


@dataclasses.dataclass(frozen=True)
class TableSettings(Settings):
    weight_decay: float = setting(None)
    average_decay: float = setting(0.99)
    patience: int = setting(None)
    model: str = setting(
        "tabm",
        "tabm blends boosted trees with an ensemble of MLPs.",
        choices=("tabm", "mlp", "linear"),
    )
    hidden: str = setting("128,128,128", "TabM and MLP: the widths of the hidden layers.")
    members: int = setting(None, "TabM: the size of the ensemble, in each fold.", low=1)
    trees: int = setting(None, "The most rounds of boosted trees to blend in. 0 for none.")
    cross_validate: bool = setting(None, "Trains five folds. By default, for a small table.")
    refit: bool = setting(False, "Once scored, trains the saved model again on every row.")
    bins: int = setting(
        None, "TabM: pieces in a number's embedding.", low=1, high=QUANTILE_COUNT - 1
    )
    embedding_size: int = setting(None, "The width of a column's embedding.", low=1)

    @property
    def widths(self) -> list[int]:
        parts = self.hidden.replace(",", " ").split()
        if not parts or not all(part.isdecimal() and int(part) for part in parts):
            raise UserError(f"--hidden takes widths such as 256,256, not {self.hidden!r}.")
        return [int(part) for part in parts]

    @property
    def is_default_model(self) -> bool:
        return self.model == "tabm" and not (self.model_builder or self.loss)

    def unused(self) -> set[str]:
        of_mlp = {"hidden", "embedding_size", "dropout"}
        by_model = {"linear": set(), "mlp": of_mlp, "tabm": of_mlp | {"members", "bins"}}
        used = set() if self.model_builder else by_model[self.model] | {"model"}
        return super().unused() | ((by_model["tabm"] | {"model"}) - used)

    def suited_to(self, dataset: Dataset[Schema]) -> Self:
        schema, rows = dataset.schema, dataset.count("train")
        if empty := [split for split in SPLITS if not dataset.count(split)]:
            raise UserError(f"{dataset.name} has too few distinct rows: none is in {empty[0]}.")
        if not schema.features:
            raise UserError(
                f"{dataset.name} has no column to learn from. Put one back with --keep."
            )
        if schema.task == "regression" and (self.class_weights or self.label_smoothing):
            raise UserError(
                f"--class_weights and --label_smoothing are for classes, and {schema.target} is "
                "a number. If it stands for classes, ingest with --task=classification."
            )
        # A dataset of format version 1 does not say whose its splits are.
        is_ours = bool(schema.split.sentence) and schema.split.by != "own"
        folded = (
            is_ours and rows < SMALL_TABLE if self.cross_validate is None else self.cross_validate
        )
        rounds = min(MAX_ROUNDS, MAX_TREES // max(1, len(schema.class_names)))
        is_large = rows >= LARGE_TABLE
        suited = {
            "cross_validate": folded,
            "members": 2 if is_large else 4,
            "trees": rounds if self.is_default_model and rounds >= MIN_ROUNDS else 0,
            "epochs": within(WANTED_EXAMPLES / rows, 1 if is_large else 2, MAX_EPOCHS),
            "patience": None if self.epochs else PATIENCE,  # Given epochs are all trained.
            "batch_size": 2 ** within(math.log2(rows) / 2, 4, 9),
            "learning_rate": LEARNING_RATES[self.model],
            "weight_decay": 0.0 if self.model == "linear" else 0.1,
            "bins": within(math.sqrt(rows), 2, 128),
            "embedding_size": within(EMBEDDED_WIDTH / len(schema.features), 2, 16),
        }
        return dataclasses.replace(self._filled(suited), hidden=",".join(map(str, self.widths)))
