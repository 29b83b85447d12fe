"""Recognise a model from its content, and wrap it as an expert."""

import json
import re
from collections.abc import Sequence
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from experts.hosts import NO_HOSTS, Hosts
from experts.protocol import Expert, ModelError

KINDS = {
    "lightgbm": "experts.kinds.lightgbm:load",
    "xgboost": "experts.kinds.xgboost:load",
    "sklearn": "experts.kinds.sklearn:load",
    "river": "experts.kinds.river:load",
    "faces": "experts.kinds.faces:load",
    "remote": "experts.kinds.remote:load",
    "boosted": "experts.boosting.expert:load",
}
ENTRY_POINTS = "onlinesvc.experts"
MAX_BYTES = 512 << 20

# For each optional module: our extra that brings it, and its own name at pip.
LIBRARIES = {
    "lightgbm": ("lightgbm", "lightgbm"),
    "xgboost": ("xgboost", "xgboost"),
    "sklearn": ("sklearn", "scikit-learn"),
    "skops": ("sklearn", "skops"),
    "pandas": ("sklearn", "pandas"),
    "cv2": ("faces", "opencv-contrib-python-headless"),
    "PIL": ("faces", "pillow"),
}
FORMATS = 'LightGBM text, XGBoost JSON or UBJSON, a skops file, or a JSON spec with a "kind"'
# How other formats begin, and what they are.
UNREAD = {
    rb'(?s)\s*\{.*"tree_info":\s*\[\s*\{': "the JSON of LightGBM's dump_model; use its save_model",
    rb'(booster\[0\]:\s+)?0:(\[|leaf=)|\s*\[\s*\{\s*"nodeid"': (
        "the output of XGBoost's dump_model; use its save_model"
    ),
    rb"binf": "XGBoost's old binary format; save it with a name that ends in .ubj",
    rb"CBM1": "a CatBoost model",
    rb"\x08[\x03-\x0f][\x12\x3a]": "an ONNX model",
    rb"(?s).{0,200}<PMML": "a PMML model",
    rb"\x89HDF": "an HDF5 file",
    rb"\x1f\x8b|\x78[\x01\x5e\x9c\xda]|BZh|\xfd7zXZ": "a compressed file, perhaps of joblib",
}


def load(data: bytes, classes: Sequence[str] = (), hosts: Hosts = NO_HOSTS) -> Expert:
    """The expert that `data` describes. Call `inspect` first on data that you do not trust.

    `classes` name the columns of a model that knows its classes only by position, or not yet.
    `hosts` are those that a remote model may be on.
    """
    kind = recognise(data)
    try:
        options = {"hosts": hosts} if kind == "remote" else {}
        expert: Expert = import_kind(kind)(data, tuple(classes), **options)
        return expert
    except ModelError:
        raise
    except ModuleNotFoundError as error:
        raise missing_library(error) from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:300]
        raise ModelError(f"this {kind} model cannot be read ({cause})") from error


def recognise(data: bytes) -> str:
    """The name of the kind of model in `data`."""
    if len(data) > MAX_BYTES:
        raise ModelError(f"the model has {len(data):,} bytes; the limit is {MAX_BYTES:,}")
    if re.match(rb"tree\r?\n", data):
        return "lightgbm"
    if re.match(rb'\{L\0|\s*\{\s*"learner"', data):
        return "xgboost"
    if data.startswith(b"PK\3\4"):
        return "sklearn"
    if re.match(rb"\x80[\2-\5]|c[\w.]+\n\w+\n|\([dl]p0\n|[]}]q\0", data):
        raise ModelError(
            "this is a pickle or joblib file, which could run any code when loaded. "
            f"Push the fitted object itself, or {FORMATS}"
        )
    for start, what in UNREAD.items():
        if re.match(start, data):
            raise ModelError(f"this is {what}. The formats that can be read are {FORMATS}")
    if not re.match(rb"(\xef\xbb\xbf)?\s*\{", data):
        raise ModelError(f"the model's format is unknown; expected {FORMATS}")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"the spec is not valid JSON: {error}") from error
    kind = document.get("kind", "xgboost" if {"learner", "version"} <= document.keys() else None)
    if not isinstance(kind, str):
        raise ModelError(f'the spec needs a "kind", one of {_known()}')
    return kind


def missing_library(error: ModuleNotFoundError) -> ModelError:
    module = (error.name or "").partition(".")[0]
    if module not in LIBRARIES:
        return ModelError(f'this model needs the module "{error.name}", which is not installed')
    extra, package = LIBRARIES[module]
    return ModelError(
        f'this model needs {package}, which is not installed: run `pip install ".[{extra}]"` '
        f"in the onlinesvc clone, or `pip install {package}`"
    )


def import_kind(kind: str) -> Any:
    """Its loader, which takes the bytes and the classes."""
    if kind in KINDS:
        return resolve_name(KINDS[kind])
    if kind in (installed := entry_points(group=ENTRY_POINTS)).names:
        return installed[kind].load()
    raise ModelError(f'no kind of model is named "{kind:.80}"; the kinds are {_known()}')


def _known() -> str:
    return ", ".join(sorted({*KINDS, *entry_points(group=ENTRY_POINTS).names}))
