"""Viola-Jones cascades fused into one detector, which learns from feedback which to trust.

The pictures are scikit-image's subset of Labeled Faces in the Wild (Huang, Ramesh, Berg and
Learned-Miller). Needs the extra `faces`, and scikit-image.
Run: `python examples/face_detectors.py [ADDRESS]`.
"""

import io
import sys

import numpy as np
from PIL import Image
from skimage.data import lfw_subset

import onlinesvc

CASCADES = ["frontalface_default", "frontalface_alt2", "frontalface_alt_tree", "profileface"]


def png(picture: np.ndarray) -> bytes:
    """Enlarged, and with a border, as the cascades need."""
    pixels = np.pad((255 * picture).astype(np.uint8).repeat(3, 0).repeat(3, 1), 12, "edge")
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def main(address: str = "127.0.0.1:50051") -> None:
    images = [png(picture) for picture in lfw_subset()]  # 100 faces, then 100 other things
    with onlinesvc.connect(address) as svc:
        hosted = {c: svc.push_model({"kind": "faces", "cascade": c}, c) for c in CASCADES}
        pool = svc.create_pool(
            "example-faces", experts=hosted, classes=["other", "face"], deadline=10
        )
        print("seen", *(f"{name:>21}" for name in CASCADES))
        for batch, rows in enumerate(np.random.default_rng(0).permutation(200).reshape(-1, 10)):
            if batch % 5 == 0:
                print(f"{10 * batch:4}", *(f"{w:21.2f}" for w in pool.stats().weights.values()))
            pool.predict_many(rows, features={"image": [images[row] for row in rows]})
            pool.feedback_many(rows, np.where(rows < 100, "face", "other"))
        stats = pool.stats()
    print(f"{200:4}", *(f"{weight:21.2f}" for weight in stats.weights.values()))
    print(f"Right on {stats.accuracy:.0%}, counting from the very first picture.")


if __name__ == "__main__":
    main(*sys.argv[1:])
