import struct
import zlib

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import experts
from experts.kinds.faces import CASCADES
from tests.experts.samples import image, photos

PHOTOS = photos(slice(94, 106))


def scores(images, **spec):
    expert = experts.load(experts.dump({"kind": "faces", **spec}))
    return expert.advise({"image": np.array(images, object)})


@pytest.mark.parametrize("cascade", CASCADES)
def test_the_score_counts_the_windows_that_opencv_accepts(cascade):
    own = cv2.CascadeClassifier(f"{cv2.data.haarcascades}haarcascade_{cascade}.xml")
    counts = [len(own.detectMultiScale(pixels, minNeighbors=0)) for pixels in PHOTOS]
    assert_array_equal(scores(list(map(image, PHOTOS)), cascade=cascade), np.log1p(counts))


def test_faces_score_higher_than_other_things():
    found = scores(list(map(image, PHOTOS)))
    assert found[:6].mean() > found[6:].mean() + 1


def test_a_face_is_found_in_any_usual_encoding():
    face = PHOTOS[0]
    turned = Image.Exif()
    turned[0x0112] = 6
    files = [
        image(np.dstack([face] * 3), "JPEG"),
        image(np.rot90(face), "JPEG", exif=turned),
        image(face.astype(np.uint16) * 256),
        image(face.repeat(12, 0).repeat(12, 1)),
    ]
    assert scores(files, side=128).min() > 1


def test_no_image_is_asleep():
    assert np.isnan(scores([None, image(PHOTOS[0])])).tolist() == [True, False]


def test_a_huge_image_is_refused_from_its_header_alone():
    small = image(PHOTOS[0])
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    with pytest.raises(experts.FeatureError, match=r"row 1.*60000 x 60000 pixels; the limit"):
        scores([small, huge])


@pytest.mark.parametrize(
    "data",
    [b"", b"hello", "face.png", 3.0, image(PHOTOS[0])[:99], image(PHOTOS[0], "TIFF")],
    ids=range(6),
)
def test_anything_but_a_whole_png_or_jpeg_is_refused(data):
    with pytest.raises(experts.FeatureError, match=r'"image", row 0.*PNG or JPEG'):
        scores([data])


@pytest.mark.parametrize("spec", [{"cascade": "../other"}, {"side": 10**6}, {"side": "big"}])
def test_a_bad_spec_is_refused(spec):
    with pytest.raises(experts.ModelError, match=next(iter(spec))):
        scores([], **spec)
