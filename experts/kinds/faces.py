"""Viola-Jones face cascades on a feature that holds images.

Viola and Jones (2001), "Rapid object detection using a boosted cascade of simple features".
"""

import io
import threading
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin

from experts import specs
from experts.categories import is_gap
from experts.columns import select
from experts.protocol import FeatureError, Features, Floats, ModelError, Output

# Only the cascades that OpenCV ships: it does not check the XML of others.
CASCADES = (
    "frontalface_default", "frontalface_alt", "frontalface_alt2", "frontalface_alt_tree",
    "profileface",
)  # fmt: skip
FIELDS = {"cascade": CASCADES[0], "feature": "image", "side": 512}
MAX_PIXELS = 50_000_000
SIDES = range(24, 2049)


class Faces:
    """Scores an image by log(1 + the number of windows that pass the whole cascade)."""

    output: Output = "score"
    classes: tuple[str, ...] = ()

    def __init__(self, cascade: str, feature: str, side: int) -> None:
        specs.require_known(cascade, CASCADES, "a face cascade")
        if side not in SIDES:
            raise ModelError(f'"side" must be from {SIDES[0]} to {SIDES[-1]} pixels, not {side}')
        path = files("cv2") / "data" / f"haarcascade_{cascade}.xml"
        if not path.is_file():
            raise ModuleNotFoundError(name="cv2")  # OpenCV 5 keeps cascades in its contrib build
        self.features: tuple[str, ...] = (feature,)
        self._side = side
        self._cascade = cv2.CascadeClassifier(str(path))
        self._lock = threading.Lock()  # the classifier keeps the image it is working on

    def advise(self, features: Features) -> Floats:
        (column,) = select(features, self.features)
        scores = np.full(len(column), np.nan)
        for row, data in enumerate(column):
            if not is_gap(data):
                pixels = self._decode(data, f'feature "{self.features[0]}", row {row}')
                with self._lock:
                    windows = self._cascade.detectMultiScale(pixels, minNeighbors=0)
                scores[row] = np.log1p(len(windows))
        return scores

    def example(self, rows: int) -> Features:
        file = io.BytesIO()
        Image.new("L", (32, 32)).save(file, "PNG")
        return {self.features[0]: np.array([file.getvalue()] * rows, object)}

    def _decode(self, data: Any, where: str) -> Any:
        """Grey pixels, upright and at most `side` across."""
        if not isinstance(data, bytes):
            raise FeatureError(f"{where}: an image must be the bytes of a PNG or JPEG file")
        png = data.startswith(b"\x89PNG")
        reader = PngImagePlugin.PngImageFile if png else JpegImagePlugin.JpegImageFile
        try:
            image: Image.Image = reader(io.BytesIO(data))  # reads only the header
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(
                    f"it has {image.width} x {image.height} pixels; the limit is {MAX_PIXELS:,}"
                )
            image.draft("L", (self._side, self._side))
            if image.mode == "I;16":  # converting would clip it to white
                image = image.point(lambda value: value / 256)
            image = ImageOps.exif_transpose(image).convert("L")
        except (OSError, SyntaxError, ValueError) as error:
            raise FeatureError(f"{where}: cannot read the PNG or JPEG image: {error}") from error
        image.thumbnail((self._side, self._side))
        return np.asarray(image)


def load(data: bytes, classes: tuple[str, ...]) -> Faces:
    return Faces(**specs.read(data, FIELDS))
