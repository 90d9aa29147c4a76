"""The code in the manual, for tests to run."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def snippets(page, section=None, language="python"):
    text = (ROOT / page).read_text(encoding="utf-8")
    if section:
        text = text.partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
