"""XGBoost with early stopping, on numeric CSV files.

Usage: python xgboost_fit.py FOLDER TARGET [MODEL.ubj]
Files named for train, valid and test keep those splits. Otherwise rows are split 80/10/10.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import xgboost

folder, target = Path(sys.argv[1]), sys.argv[2]


def read(pattern: str) -> pa.Table:
    return pa.concat_tables(map(pyarrow.csv.read_csv, sorted(folder.glob(pattern))))


def matrix(table: pa.Table) -> xgboost.DMatrix:
    inputs = np.stack(table.drop_columns(target).columns, axis=1)
    return xgboost.DMatrix(inputs, table[target].to_numpy())


if any(folder.glob("*valid*.csv")):
    splits = [read(f"*{name}*.csv") for name in ("train", "valid", "test")]
else:
    rows = read("*.csv")
    order = np.random.default_rng(0).permutation(len(rows))
    splits = map(rows.take, np.split(order, [len(rows) * 8 // 10, len(rows) * 9 // 10]))
train, validation, test = map(matrix, splits)
settings = {"eta": 0.03, "max_depth": 8, "subsample": 0.8, "colsample_bytree": 0.8}
model = xgboost.train(
    settings, train, 5000, evals=[(validation, "v")], early_stopping_rounds=50, verbose_eval=False
)
if sys.argv[3:]:
    model[: model.best_iteration + 1].save_model(sys.argv[3])
errors = model.predict(test, iteration_range=(0, model.best_iteration + 1)) - test.get_label()
print(json.dumps({"rmse": round(float(np.sqrt(np.mean(errors**2))), 4)}))
