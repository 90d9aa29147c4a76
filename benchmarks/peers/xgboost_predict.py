"""Writes each row of some CSV files with its prediction.

Usage: python xgboost_predict.py MODEL.ubj FOLDER TARGET OUTPUT
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import xgboost

model, folder, target, output = sys.argv[1:]
rows = pa.concat_tables(map(pyarrow.csv.read_csv, sorted(Path(folder).glob("*.csv"))))
inputs = np.stack(rows.drop_columns(target).columns, axis=1)
predicted = xgboost.Booster(model_file=model).inplace_predict(inputs)
pyarrow.csv.write_csv(rows.append_column("prediction", pa.array(predicted)), output)
