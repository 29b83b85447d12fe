"""A small table with categories and gaps, and ways to hand it to experts."""

import io

import numpy as np
import pandas as pd
from PIL import Image
from skimage.data import lfw_subset

from onlinesvc import wire
from onlinesvc.client import encode
from onlinesvc.client.roster import Roster
from onlinesvc.v1 import service_pb2 as pb


def table(rows=300, seed=0):
    """Features, and a number that depends on all of them."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.normal(size=rows),
            "city": pd.Categorical(random.choice(["Oslo", "Lima", "Pune"], rows)),
            "net pay": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "floor": pd.Categorical(random.choice([3, 10, 40], rows)),
            "size": random.random(rows),
        }
    )
    y = frame["age"] + 2 * (frame["city"] == "Oslo") + frame["net pay"].fillna(2)
    return frame, (y + (frame["floor"] == 10) + frame["size"] - 2).to_numpy()


def columns(frame):
    """As the server gives them, and in another order."""
    found = {}
    for name in np.random.default_rng(1).permutation(frame.columns):
        values = [None if pd.isna(value) else value for value in frame[name]]
        text = any(isinstance(value, str) for value in values)
        found[str(name)] = np.array(values, object if text else np.float64)
    return found


def sent(features):
    """A frame, or a list of rows, as it arrives from the client."""
    rows = encode.events(Roster(pb.Pool(), pb.Pool()), None, None, features, None, None)
    request, found = rows.write(pb.PredictRequest(), slice(None)), {}
    for field, heading, dtype in wire.FEATURE_KINDS:
        names, cells = getattr(request, heading), getattr(request, field)[:]
        if dtype is object:
            cells = ["" if cell == wire.EMPTY_TEXT else cell or None for cell in cells]
        found |= {name: np.array(cells[at :: len(names)], dtype) for at, name in enumerate(names)}
    narrow = zip(request.number_names, request.number_dtypes, strict=False)
    return found | {name: found[name].astype(dtype) for name, dtype in narrow if dtype}


def take(features, rows):
    return {name: column[rows] for name, column in features.items()}


def words(y):
    return np.array(["low", "mid", "high"], object)[np.digitize(y, [-1, 1])]


def river(model, **fields):
    return {"kind": "river", "model": model, **fields}


def image(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def photos(which):
    """From scikit-image's 100 faces and then 100 other things, enlarged and with a border."""
    small = (255 * lfw_subset()[which]).astype(np.uint8)
    return [np.pad(pixels.repeat(3, 0).repeat(3, 1), 12, "edge") for pixels in small]
