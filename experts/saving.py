"""Turn a model, in whatever form the user has it, into the bytes that `load` reads."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import BadZipFile

from experts.classes import as_names
from experts.loading import FORMATS, missing_library, recognise
from experts.notes import Notes, added
from experts.protocol import ModelError

# By the package of the model's class, or of the nearest class that it derives from.
SAVERS = {
    "lightgbm": "experts.kinds.lightgbm:dump",
    "xgboost": "experts.kinds.xgboost:dump",
    "sklearn": "experts.kinds.sklearn:dump",
    "experts": "experts.boosting.expert:dump",
}
# The kinds of model for which each note may be stated.
TAKERS = {
    "class_names": ("lightgbm", "xgboost", "sklearn", "boosted"),
    "categories": ("lightgbm", "xgboost"),
    "missing": ("xgboost",),
}


def dump(
    model: object,
    categories: Mapping[str, Iterable[Any]] | Iterable[str] | None = None,
    *,
    classes: Iterable[Any] | None = None,
    missing: float | None = None,
) -> bytes:
    """The bytes of a fitted model, a spec or a file, with what its library does not record.

    `categories` gives the values of each pandas category column, in order; for LightGBM their
    names are enough. `classes` are what the labels 0, 1, ... stand for. `missing` is the number
    that XGBoost was told to read as a gap.
    """
    if isinstance(classes, str | set) or isinstance(categories, str):
        raise ModelError("give classes and categories as lists")
    notes: Notes = {}
    if categories is not None:
        notes["categories"] = _plain(categories)
    if classes is not None:
        notes["class_names"] = as_names(classes)
    if missing is not None:
        notes["missing"] = float(missing)
    data = save(model, notes) if library_of(model) else _read(model)
    if not notes:
        return data
    kind = recognise(data)
    for note in notes:
        if kind not in TAKERS[note]:
            option, kinds = note.replace("class_names", "classes"), " or ".join(TAKERS[note])
            raise ModelError(f"{option} is only for a model of the kind {kinds}, not {kind:.80}")
    try:
        return data if library_of(model) else added(kind, data, notes)
    except (ValueError, KeyError, TypeError, BadZipFile) as error:
        raise ModelError(f"this {kind} model cannot be read ({error!s:.200})") from error


def save(model: object, notes: Notes) -> bytes:
    """The bytes of a fitted object."""
    try:
        data: bytes = resolve_name(SAVERS[str(library_of(model))])(model, notes)
    except ModuleNotFoundError as error:
        raise missing_library(error) from error
    except (ValueError, AttributeError, TypeError) as error:  # as when it is not fitted
        raise ModelError(f"cannot save this {type(model).__name__}: {error}") from error
    return data


def library_of(model: object) -> str | None:
    """The key in `SAVERS` for this object, if any."""
    packages = (base.__module__.partition(".")[0] for base in type(model).__mro__)
    return next((package for package in packages if package in SAVERS), None)


def _read(model: object) -> bytes:
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if isinstance(model, str | os.PathLike):
        try:
            return Path(model).read_bytes()
        except OSError as error:
            raise ModelError(f'cannot read the model file "{model}": {error.strerror}') from error
    if isinstance(model, Mapping):
        try:
            return json.dumps(dict(model)).encode()
        except (TypeError, ValueError) as error:
            raise ModelError(f"a spec may hold only JSON values: {error}") from error
    raise ModelError(
        f"cannot save a {type(model).__module__}.{type(model).__name__}. Give a fitted "
        f"LightGBM, XGBoost or scikit-learn object, or {FORMATS} (as for river learners)"
    )


def _plain(categories: Mapping[str, Iterable[Any]] | Iterable[str]) -> Any:
    if not isinstance(categories, Mapping):
        return list(map(str, categories))
    return {
        str(name): [value.item() if hasattr(value, "item") else value for value in values]
        for name, values in categories.items()
    }
