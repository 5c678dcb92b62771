"""Settings in plain words, as a report names them and the app labels its controls."""

import re

from foldwise.runtime.messages import Setting

LABELS = {
    "target": "Column to predict",
    "groups": "Group of related rows",
    "time": "Time order",
    "sample_weight": "Row weights",
    "positive": "Class of interest",
    "costs": "Cost of each mistake",
    "metric": "Rank methods by",
    "max_columns": "Most columns",
    "test": "Test file",
    "kinds": "Treat as",
    "drop": "Leave out",
    "use": "Use anyway",
    "header": "First row",
    "skip_rows": "Lines above the table",
    "all_rows": "Totals and notes",
    "decimal": "Decimal mark",
    "date_format": "Date order",
    "missing": "Marks for a missing value",
    "keep_na": "NA and ?",
    "quote": "Quotes",
}


def label_of(name: str) -> str:
    return LABELS.get(name.replace("-", "_"), re.sub("[_-]", " ", name).capitalize())


def in_plain_words(setting: Setting) -> str:
    return f"the setting “{label_of(setting.name)}”"
