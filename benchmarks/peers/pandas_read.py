"""Loads a table with pandas, and does nothing with it. Usage: pandas_read.py PATH_OR_URL"""

import sqlite3
import sys
from pathlib import Path

import pandas as pd


def read(source: str) -> pd.DataFrame:
    if source.startswith("sqlite"):
        return pd.read_sql("SELECT * FROM made", sqlite3.connect(source.removeprefix("sqlite:///")))
    if source.startswith("postgres"):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(source) as link:
            return pd.read_sql("SELECT * FROM made", link)
    if Path(source).is_dir():
        return pd.concat(map(pd.read_csv, Path(source).iterdir()))
    if source.endswith(".jsonl"):
        return pd.read_json(source, lines=True)
    if source.endswith(".xlsx"):
        return pd.read_excel(source, engine="calamine")
    return (pd.read_parquet if source.endswith(".parquet") else pd.read_csv)(source)


if __name__ == "__main__":
    print(len(read(sys.argv[1])))
