"""What a model's format leaves out, kept in its file at a place that its library ignores.

| Note | Holds |
|---|---|
| `class_names` | As the user stated them, for the labels 0, 1, ... |
| `categories` | By feature; or, for LightGBM, only the names of those features |
| `missing` | The number that XGBoost reads as a gap |
| `classes`, `classifier` | A LightGBM classifier's labels; whether an XGBoost object was one |
| `trained_on` | For a model of the reward from `train`: its settings, and digests of decisions |
| `fitted` | It was saved from an object whose labels are known |
"""

import io
import json
import re
import zipfile
from typing import Any

from experts.kinds import ubjson

Notes = dict[str, Any]
KEY = "onlinesvc"


def added(kind: str, data: bytes, notes: Notes) -> bytes:
    """The file, with these notes over any that it has. This needs no model's library."""
    if kind == "lightgbm":  # it reads its categories from the last line
        body, key, last = data.decode().partition("\npandas_categorical:")
        return f"{body}\n{KEY}:{json.dumps(notes)}\n{key}{last}".encode()
    if kind == "sklearn":
        with zipfile.ZipFile(file := io.BytesIO(data), "a") as archive:
            archive.comment = json.dumps(in_zip(data) | notes).encode()
        return file.getvalue()
    document = ubjson.or_json(data)
    fields = document["learner"]["attributes"] if kind == "xgboost" else document
    fields[KEY] = json.dumps(in_fields(fields) | notes)
    return json.dumps(document).encode()


def in_lines(text: str) -> Notes:
    lines = re.findall(f"^{KEY}:(.*)", text, re.MULTILINE)
    return {name: note for line in lines for name, note in json.loads(line).items()}


def in_fields(fields: dict[str, Any]) -> Notes:
    return dict(json.loads(fields.get(KEY, "{}")))


def in_zip(data: bytes) -> Notes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return dict(json.loads(archive.comment or "{}"))
