"""Turn a model, in whatever form the user has it, into the bytes that `load` reads."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from experts.loading import FORMATS, missing_library
from experts.protocol import ModelError

# By the package of the model's class, or of the nearest class that it derives from.
SAVERS = {
    "lightgbm": "experts.kinds.lightgbm:dump",
    "xgboost": "experts.kinds.xgboost:dump",
    "sklearn": "experts.kinds.sklearn:dump",
    "experts": "experts.boosting.expert:dump",
}


def dump(model: object, categories: Mapping[str, Iterable[Any]] | None = None) -> bytes:
    """The bytes of a fitted model, a spec or a file.

    `categories` gives the categories of each pandas category column, in order, for the rare
    LightGBM or XGBoost object that does not record them; `load` says when that is so.
    """
    library = library_of(model)
    if categories is not None and library not in ("lightgbm", "xgboost"):
        raise ModelError("categories= goes only with a fitted LightGBM or XGBoost object")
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
    if library is None:
        raise ModelError(
            f"cannot save a {type(model).__module__}.{type(model).__name__}. Give a fitted "
            f"LightGBM, XGBoost or scikit-learn object, or {FORMATS} (as for river learners)"
        )
    notes = {} if categories is None else {"categories": _plain(categories)}
    try:
        data: bytes = resolve_name(SAVERS[library])(model, **notes)
    except ModuleNotFoundError as error:
        raise missing_library(error) from error
    except (ValueError, AttributeError) as error:  # a model that is not fitted raises these
        raise ModelError(f"cannot save this {type(model).__name__}: {error}") from error
    return data


def library_of(model: object) -> str | None:
    """The key in `SAVERS` for this object, if any."""
    packages = (base.__module__.partition(".")[0] for base in type(model).__mro__)
    return next((package for package in packages if package in SAVERS), None)


def _plain(categories: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    return {
        name: [value.item() if hasattr(value, "item") else value for value in values]
        for name, values in categories.items()
    }
