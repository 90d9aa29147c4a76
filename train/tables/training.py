"""One run on a table: what the engine trains, and the model that is saved afterwards."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from concurrent.futures import Future

import numpy as np
import tensorflow as tf

from beam_jobs.common.threads import background
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.tables.schema import Schema
from train.engine.feed import untraced
from train.runs.datasets import Dataset
from train.runs.folder import ModelFolder
from train.runs.task import Scored
from train.tables import evaluation, identity, inputs, refit, settling, trees
from train.tables.learner import Learner
from train.tables.model import ROWS_AT_ONCE, Predictor
from train.tables.settings import TableSettings

# Enough validation rows to stop the trees, and to fit the blend, the calibration and the interval.
SETTLING_ROWS = 50_000


class TableTraining(Learner):
    def __init__(self, dataset: Dataset[Schema], settings: TableSettings) -> None:
        if settings.trees:
            trees.check_installed()
        super().__init__(dataset, dataset.schema, ["train"], settings)
        self._dataset = dataset
        self._refitted: Learner | None = None
        self._growing: Future[tuple[trees.Forest, np.ndarray]] | None = None
        self._validation_rows = inputs.sample(dataset, self.schema, ["validation"], self.to_arrays)
        if inputs.fits_in_memory(dataset, self.schema, ["validation"]):
            _, features, labels = settling.held_out(self, self._validation_rows)
            whole = tf.data.Dataset.from_tensors((features, labels))
            self.validation = whole.rebatch(min(ROWS_AT_ONCE, inputs.block_rows(self.schema)))
        else:
            blocks = inputs.read_split(dataset, self.schema, "validation")
            self.validation = blocks.map(untraced(self.prepared_columns))
        if len(self.folds) == 1:  # Cross-validation scores every row.
            self._validation_rows = self._validation_rows[:SETTLING_ROWS]

    @contextlib.contextmanager
    def growing_trees(self) -> Iterator[None]:
        """On a thread of their own, as the networks' small steps leave cores idle."""
        with background(cancelled := threading.Event()) as pool:
            if self.settings.trees:
                self._growing = pool.submit(self.grow_trees, self._validation_rows, cancelled)
            yield

    def refitting(self) -> Learner | None:
        if self.settings.refit:
            schema = refit.schema_of_all(self._dataset)
            self._refitted = Learner(self._dataset, schema, SPLITS, self.settings)
        return self._refitted

    def finish(self, folder: ModelFolder[Schema]) -> Scored:
        settled, held_out = settling.settle(
            self, self._validation_rows, self._held_out_by(), self._growing
        )
        model, findings = settling.whole_model(self, settled), settled.findings()
        predictor = Predictor(model, self.schema, findings)
        scored = evaluation.score_splits(
            folder,
            predictor,
            self._dataset,
            ["validation", "test"],
            self._cross_validated(predictor, held_out) if len(self.folds) > 1 else None,
            self._notes(),
        )
        if last := self._refitted:
            if settled.blended:
                forest, blend = settled.blended
                settled = dataclasses.replace(settled, blended=(last.trees_like(forest), blend))
            model, findings["refitted"] = settling.whole_model(last, settled), True
            scored = dataclasses.replace(scored, schema=last.schema)
        folder.save_model(model)
        return dataclasses.replace(scored, findings=findings)

    def _held_out_by(self) -> np.ndarray | None:
        """Each validation row's entity or time. Folds see so many that their number is no risk."""
        schema, rule = self.schema, self.schema.split
        name = rule.groups if rule.by == "group" else rule.column
        if rule.finer or len(self.folds) > 1 or name not in {c.name for c in schema.columns}:
            return None
        blocks = identity.stored_blocks(self._dataset, ["validation"])
        hashes = np.concatenate([identity.hashes(schema, block, [name]) for block in blocks])
        return hashes[: len(self._validation_rows)]

    def _cross_validated(self, predictor: Predictor, held_out: np.ndarray) -> np.ndarray:
        """For each stored row, the output of a model that did not train on it, or NaN."""
        test = inputs.sample(self._dataset, self.schema, ["test"], self.to_arrays)
        known = np.concatenate([held_out, predictor.outputs(test.arrays)])
        is_known = np.append(self.folds.scored, [True] * (len(self._validation_rows) + len(test)))
        outputs = np.full((len(is_known), *known.shape[1:]), np.nan)
        outputs[is_known] = known
        return outputs

    def _notes(self) -> list[str]:
        notes = []
        if len(self.folds) > 1:
            rule = self.schema.split
            if rule.by == "time":
                how = "the later rows, each predicted by a model that trained only on earlier ones"
            else:
                unseen = f"its {rule.groups}" if rule.groups else "it"
                how = f"every row, each predicted by a model that did not train on {unseen}"
            notes.append(f"Cross-validation scores {how}.")
        if self._refitted:
            notes.append(
                "The saved model then trained on every row (--refit). These scores are from "
                "before that, and only new rows can score it now."
            )
        return notes
