"""Writes the made-up files that the two walk-throughs use. Needs openpyxl."""

from pathlib import Path

import numpy as np
import pandas as pd

from train.drawn import draw_pose

POSES = ["chair", "cobra", "plank", "tree", "warrior", "triangle"]


def write_export(root, poses):
    """As Roboflow does: a folder for each split, with the labels in its _classes.csv."""
    for split, indices in {
        "train": range(16),
        "valid": range(16, 20),
        "test": range(20, 25),
    }.items():
        (folder := Path(root, split)).mkdir(parents=True)
        lines = [", ".join(["filename", *poses])]
        for number, pose in enumerate(poses):
            for index in indices:
                own = np.random.default_rng([number, index])
                name = f"img_jpg.rf.{own.bytes(4).hex()}.jpg"
                draw_pose(pose, own).save(folder / name)
                lines.append(", ".join([name, *(str(int(pose == other)) for other in poses)]))
        (folder / "_classes.csv").write_text("\n".join(lines) + "\n")


write_export("export", POSES[:5])
write_export("export_2", POSES)

random = np.random.default_rng(1000)
Path("new").mkdir()
for pose in ("cobra", "tree", "triangle"):
    draw_pose(pose, random).save(f"new/{pose}.jpg")

# Two years of daily sales in three shops, and the next day, whose sales are not known yet.
shops = {"Harbour": 300, "Market": 420, "Station": 240}
days = pd.date_range("2024-01-01", "2026-01-01")
rows = pd.MultiIndex.from_product([days, shops], names=["Date", "Shop"]).to_frame(index=False)
season = np.cos(2 * np.pi * (rows["Date"].dt.day_of_year - 200) / 365)
rows["Temperature"] = (12 + 9 * season + random.normal(0, 3, len(rows))).round(1)
rows["Offer"] = random.choice(["no", "yes"], len(rows), p=[0.8, 0.2])
lift = 0.02 * rows["Temperature"] + 0.3 * (rows["Date"].dt.day_of_week > 4)
lift += 0.25 * (rows["Offer"] == "yes") + random.normal(0, 0.06, len(rows))
rows["Sales"] = (rows["Shop"].map(shops) * np.exp(lift)).round()
rows.insert(0, "Entry", rows.index + 1)
rows[:-3].to_excel("sales.xlsx", index=False)
rows[-3:].drop(columns="Sales").replace("Station", "Airport").to_excel("plan.xlsx", index=False)
