"""Prints the table of the finished rows in a directory of compare.sh."""

import json
import re
import sys
from pathlib import Path


def read_validation_losses(row):
    lines = (row / "train.log").read_text().splitlines()
    entries = [json.loads(line[line.index("{") :]) for line in lines if "| valid | {" in line]
    return {int(entry["valid_num_updates"]): float(entry["valid_loss"]) for entry in entries}


rows = {
    score.parent: read_validation_losses(score.parent)
    for score in sorted(Path(sys.argv[1]).glob("*/score"))
}
baseline_loss = min(
    (min(curve.values()) for row, curve in rows.items() if "none" in row.name), default=0
)
print(f"{'row':14}{'test BLEU':>10}{'best loss':>11}{'at update':>11}{'reaches no transfer':>21}")
for row, curve in rows.items():
    bleu = re.search(r"BLEU = ([\d.]+)", (row / "score").read_text())[1]
    best = min(curve, key=curve.get)
    reached = next((update for update, loss in curve.items() if loss <= baseline_loss), "never")
    print(f"{row.name:14}{bleu:>10}{curve[best]:11.3f}{best:11}{reached:>21}")
