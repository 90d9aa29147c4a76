"""Saves made-up data in each form that ingest reads, and prints where each is, as JSON.

Usage: python -m benchmarks.copies table FOLDER POSTGRESQL_URL, or: photos FOLDER
"""

import contextlib
import json
import shutil
import sqlite3
import sys
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
from adbc_driver_postgresql import dbapi

MAX_SHEET_ROWS = 250_000  # Writing more takes minutes.


def table(shards: Path, url: str) -> dict[str, object]:
    made, stem = pyarrow.dataset.dataset(shards, format="csv").to_table(), shards.parent / "made"
    rows, places = made.to_pandas(), dict[str, object]()
    places["CSV, in one file"] = f"{stem}.csv"
    pyarrow.csv.write_csv(made, f"{stem}.csv")
    places["gzip"] = f"{stem}.csv.gz"
    with pa.output_stream(f"{stem}.csv.gz") as file:
        pyarrow.csv.write_csv(made, file)
    rows.to_parquet(places.setdefault("Parquet", f"{stem}.parquet"))
    rows.to_json(places.setdefault("JSON Lines", f"{stem}.jsonl"), orient="records", lines=True)
    if len(rows) <= MAX_SHEET_ROWS:
        rows.to_excel(places.setdefault("Excel", f"{stem}.xlsx"), index=False)
    places["SQLite"] = f"sqlite:///{stem}.db"
    with contextlib.closing(sqlite3.connect(f"{stem}.db")) as database:
        rows.to_sql("made", database, index=False, chunksize=100_000)
    if url:
        places["PostgreSQL"] = url
        with dbapi.connect(url, autocommit=True) as link, link.cursor() as cursor:
            cursor.adbc_ingest("made", made)
            cursor.execute("VACUUM made")  # Or the first reader would rewrite every page.
            cursor.execute("CHECKPOINT")
    return places


def photos(classes: Path) -> dict[str, object]:
    files = sorted(classes.glob("*/*"))
    rows = pd.DataFrame({"file_name": [f.name for f in files]})
    rows["label"] = [file.parent.name for file in files]
    places = {name: classes.parent / name for name in ("Roboflow", "Hugging Face", "CVAT")}
    for folder in places.values():
        folder.mkdir()
        for file in files:
            (folder / file.name).hardlink_to(file)
    ones = pd.get_dummies(rows.set_index("file_name")["label"], dtype=int)
    ones.to_csv(places["Roboflow"] / "_classes.csv", index_label="filename")
    rows.to_json(places["Hugging Face"] / "metadata.jsonl", orient="records", lines=True)
    root = ElementTree.Element("annotations")
    for name, label in rows.itertuples(index=False):
        ElementTree.SubElement(ElementTree.SubElement(root, "image", name=name), "tag", label=label)
    ElementTree.ElementTree(root).write(places["CVAT"] / "annotations.xml")
    return {"zip": shutil.make_archive(str(classes), "zip", classes), **places}


if __name__ == "__main__":
    kind, folder, *url = sys.argv[1:]
    saved = table(Path(folder), *url) if kind == "table" else photos(Path(folder))
    print(json.dumps(saved, default=str))
