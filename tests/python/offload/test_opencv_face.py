"""OpenCV under offload, against the same calls without it."""

import functools
import io
import os
import struct
import sys
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from offloading import (
    assert_as_without_offload,
    assert_calls_agree,
    encoded,
    load,
    photo,
)
from opencv_calls import CALLS, HAS_IPP_WARPS
from PIL import Image
from support import Made, run

JPEG = encoded(photo(0))
SHIFT = np.array([[0.9, 0.1, 3], [-0.1, 1.1, -2]])


def decoded(file=JPEG, flags=cv2.IMREAD_COLOR):
    return cv2.imdecode(np.frombuffer(file, np.uint8), flags)


def as_tensors(calls):
    return [lambda call=call: torch.from_numpy(np.ascontiguousarray(call())) for call in calls]


def assert_recorded(calls, device="cpu"):
    stats = assert_calls_agree(as_tensors(calls), device)
    assert stats["offload_breaks"] == {}
    assert stats["recorded_images"] >= len(calls)


def broken_calls(stats):
    return sorted(site.split(" ", 1)[1] for site in stats["offload_breaks"])


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_opencvs_bytes_on_photos_and_on_sides_from_one(
    name, any_device, small_jpegs, photo_jpegs
):
    def call(number, path):
        image, rng = cv2.imread(str(path)), np.random.default_rng(number)
        result = CALLS[name](image[..., 1].copy() if number % 3 == 0 else image, rng)
        assert isinstance(result, np.ndarray)
        return result

    paths = 2 * small_jpegs + photo_jpegs[:4]
    calls = [functools.partial(call, *each) for each in enumerate(paths)]
    # An error on both sides would pass for agreement.
    assert all(each().size for each in calls)
    assert_recorded(calls, any_device)


def in_place(call):
    """Writes into a view, and returns the whole."""
    whole = decoded()
    view = whole[5:45, 10:50]
    assert call(view) is view
    return whole


def test_each_call_writes_into_its_dst():
    other = lambda: cv2.flip(decoded(), 0)[:40, :40]  # noqa: E731
    writers = [
        lambda to: cv2.flip(to, 1, to),
        lambda to: cv2.transpose(other(), to),
        lambda to: cv2.resize(decoded(), (40, 40), dst=to),
        lambda to: cv2.cvtColor(to, cv2.COLOR_BGR2RGB, to),
        lambda to: cv2.cvtColor(to, cv2.COLOR_HSV2BGR, dst=to),
        lambda to: cv2.LUT(to, np.arange(256, dtype=np.uint8)[::-1].copy(), dst=to),
        lambda to: cv2.add(to, 30, dst=to),
        lambda to: cv2.blur(to, (3, 3), to),
        lambda to: cv2.GaussianBlur(to, (5, 5), 0, to),
        lambda to: cv2.medianBlur(to, 5, to),
        lambda to: cv2.filter2D(to, -1, SHIFT / 3, to),
        lambda to: cv2.sepFilter2D(to, -1, SHIFT[0], SHIFT[:, 1], to),
        lambda to: cv2.cvtColor(to, cv2.COLOR_RGB2LAB, to),
        lambda to: cv2.addWeighted(to, 0.3, other(), 0.6, 0, to),
        lambda to: cv2.merge(cv2.split(other()), to),
        lambda to: cv2.copyMakeBorder(other()[:30], 4, 6, 0, 0, cv2.BORDER_REFLECT, to),
        lambda to: cv2.warpAffine(to, SHIFT, (40, 40), to, borderMode=cv2.BORDER_REFLECT),
        lambda to: cv2.warpPerspective(
            to, np.vstack([SHIFT, [0, 1e-4, 1]]), (40, 40), to, borderMode=cv2.BORDER_REFLECT
        ),
    ]
    assert all(in_place(each).size for each in writers)
    assert_recorded([functools.partial(in_place, each) for each in writers])


def test_floats_are_normalised_padded_and_flipped_as_mmdetection_and_basicsr_do():
    def normalised():
        image = decoded().astype(np.float32)
        cv2.cvtColor(image, cv2.COLOR_BGR2RGB, image)
        cv2.subtract(image, np.array([[123.675, 116.28, 103.53]]), image)
        cv2.multiply(image, 1 / np.array([[58.395, 57.12, 57.375]]), image)
        return image

    assert_recorded(
        [
            normalised,
            lambda: cv2.subtract(normalised(), np.full((64, 80, 3), (0.1, 2, 3), np.float32)),
            lambda: cv2.resize(decoded() * np.ones(3, int), (80, 64)),
            lambda: cv2.copyMakeBorder(normalised(), 0, 32, 0, 16, cv2.BORDER_CONSTANT, value=0),
            lambda: cv2.copyMakeBorder(normalised(), 3, 2, 1, 0, cv2.BORDER_REFLECT_101),
            lambda: cv2.flip(normalised()[3:30, 4:50], 0),
            lambda: cv2.resize(normalised(), (33, 21), interpolation=cv2.INTER_NEAREST),
        ]
    )


def test_wrong_and_unusual_arguments_give_opencvs_own_result_or_error():
    def changed_matrix():
        warped = cv2.warpAffine(decoded(), matrix := SHIFT.copy(), (50, 50))
        matrix[0, 2] = 30
        return warped

    def read_only(image):
        image.flags.writeable = False
        return image

    assert_calls_agree(
        [
            changed_matrix,
            lambda: cv2.resize(decoded(), (20.0, 20)),
            lambda: cv2.resize(decoded(), (True, 20)),
            lambda: cv2.resize(decoded(), (0, 0)),
            lambda: cv2.resize(decoded(), (-3, 4)),
            lambda: cv2.resize(decoded(), (0, 4), fx=0.5, fy=0.5),
            lambda: cv2.resize(decoded(), None, fx=-1, fy=-1),
            lambda: cv2.resize(decoded(), fx=2, fy=2),
            lambda: cv2.resize(decoded()[:0], (4, 4)),
            lambda: cv2.resize(decoded()[..., :1], (9, 9)),
            lambda: cv2.resize(decoded()[..., :2], (9, 9)),
            lambda: cv2.resize(decoded().transpose(2, 0, 1), (9, 9)),
            lambda: cv2.resize(src=decoded(), dsize=np.array([9, 7])),
            lambda: cv2.resize(decoded(), (9, 9), np.zeros((9, 9, 3), np.uint8)),
            lambda: cv2.resize(decoded(), (9, 9), decoded()),
            lambda: cv2.resize(decoded(), (9, 9), interpolation=cv2.INTER_LANCZOS4),
            lambda: cv2.resize(decoded() / 255, (9, 9)),
            lambda: cv2.warpAffine(decoded(), SHIFT.tolist(), (9, 9)),
            lambda: cv2.warpAffine(decoded(), np.eye(2, 3, dtype=int), (9, 9)),
            lambda: cv2.warpAffine(decoded(), np.zeros((2, 3)), (9, 9)),
            lambda: cv2.warpAffine(decoded(), SHIFT, (0, 0)),
            lambda: cv2.warpAffine(decoded(), SHIFT * 1e-5, (9, 9)),
            lambda: cv2.warpAffine(decoded(), SHIFT + [0, 0, 900], (9, 9), borderValue=3),
            lambda: cv2.warpAffine(decoded(), SHIFT, (99, 99), borderMode=cv2.BORDER_WRAP),
            lambda: cv2.warpAffine(decoded(), SHIFT, (99, 99), borderValue="red"),
            lambda: cv2.warpAffine(decoded(), SHIFT, (99, 99), flags=cv2.INTER_CUBIC),
            lambda: cv2.warpPerspective(decoded(), np.vstack([SHIFT, [0.03, 0, 1]]), (99, 99)),
            lambda: cv2.copyMakeBorder(decoded(), -1, 0, 0, 0, cv2.BORDER_CONSTANT),
            lambda: cv2.copyMakeBorder(decoded(), 200, 0, 170, 0, cv2.BORDER_REFLECT),
            lambda: cv2.copyMakeBorder(
                decoded() / 9, 1, 0, 0, 0, cv2.BORDER_CONSTANT, value=(1, 2, 3)
            ),
            lambda: cv2.copyMakeBorder(decoded() / 9, -1, 0, 0, 0, cv2.BORDER_CONSTANT),
            lambda: cv2.GaussianBlur(decoded(), (4, 4), 0),
            lambda: cv2.GaussianBlur(decoded(), (0, 0), 0),
            lambda: cv2.GaussianBlur(decoded(), (3, 3), 0, borderType=cv2.BORDER_CONSTANT),
            lambda: cv2.blur(decoded(), (2, 1)),
            lambda: cv2.blur(decoded(), (18, 18)),
            lambda: cv2.cvtColor(decoded()[..., 0], cv2.COLOR_BGR2RGB),
            lambda: cv2.cvtColor(decoded()[..., 0], cv2.COLOR_BGR2GRAY),
            lambda: cv2.cvtColor(decoded() / 2, cv2.COLOR_BGR2RGB),
            lambda: cv2.flip(decoded().astype(np.int64), 1),
            lambda: cv2.flip(image := decoded(), 1, image[:, ::-1]),
            lambda: cv2.flip(image := decoded(), 1, read_only(image)),
            lambda: cv2.flip((image := decoded())[:-1], 1, image[1:]),
            lambda: cv2.rectangle(decoded()[..., ::-1], (1, 1), (9, 9), 5, -1),
            lambda: cv2.rectangle(decoded(), (1, 1), (9, 9), 5, 2),
            lambda: cv2.addWeighted(decoded(), 0.5, decoded()[1:], 0.5, 0),
            lambda: cv2.addWeighted(decoded()[:, :11], 0.3, decoded()[:, 5:16], 0.9, 0.3),
            lambda: cv2.add(decoded()[:4, :1, 0], np.ones((4, 1))),
            lambda: cv2.add(decoded(), np.full((64, 80, 3), 9, np.uint8)),
            lambda: cv2.divide(decoded(), 2.5),
            lambda: cv2.LUT(decoded(), np.arange(255, dtype=np.uint8)),
            lambda: cv2.merge([decoded()[..., 0], decoded()[1:, :, 1], decoded()[..., 2]]),
            lambda: cv2.hconcat([decoded(), decoded()[..., 0]]),
            lambda: cv2.createCLAHE().apply(decoded()),
            lambda: cv2.createCLAHE(2, (99, 1)).apply(decoded()[..., 0]),
            lambda: cv2.equalizeHist(decoded()),
            lambda: cv2.equalizeHist(decoded()[..., 0] * 0 + 9),
            lambda: cv2.medianBlur(decoded(), 4),
            lambda: cv2.medianBlur(decoded(), -1),
            lambda: cv2.medianBlur(decoded(), 17),
            lambda: cv2.filter2D(decoded(), -1, SHIFT[0]),
            lambda: cv2.filter2D(decoded(), -1, SHIFT * np.nan),
            lambda: cv2.filter2D(decoded(), -1, SHIFT, delta=3.5),
            lambda: cv2.filter2D(decoded(), -1, np.ones((13, 13)) / 169),
            lambda: cv2.filter2D(decoded(), cv2.CV_32F, SHIFT),
            lambda: cv2.sepFilter2D(decoded(), -1, *[np.array([0.25, 0.5, 0.25])] * 2),
            lambda: cv2.sepFilter2D(decoded(), -1, *[np.array([-0.3, 0, 0.3])] * 2),
            lambda: cv2.sepFilter2D(decoded(), -1, SHIFT, SHIFT),
        ]
    )


def turned(orientation, kind="JPEG"):
    tags = Image.Exif()
    tags[274] = orientation
    return encoded(photo(1), kind, exif=tags)


def test_files_are_read_by_opencvs_rules_for_each_flag(tmp_path):
    deep = io.BytesIO(cv2.imencode(".png", np.asarray(photo(2)).astype(np.uint16) * 250)[1])
    files = [
        *(turned(orientation) for orientation in range(10)),
        *(turned(6, kind) for kind in ("PNG", "WEBP", "TIFF")),
        *(encoded(photo(2, mode=mode)) for mode in ("L", "CMYK")),
        *(encoded(photo(2, mode=mode), "PNG") for mode in ("RGB", "L", "P", "RGBA", "LA", "1")),
        encoded(photo(2), "PNG", transparency=(1, 2, 3)),
        encoded(photo(2), xmp=b'<x tiff:Orientation="6"/>'),
        encoded(photo(2), progressive=True),
        encoded(photo(2), keep_rgb=True),
        deep.getvalue(),
        JPEG[: len(JPEG) // 2],
        JPEG + b"more",
        encoded(photo(2), "PNG")[:-99],
        b"no image",
        b"",
    ]
    calls = [
        lambda: cv2.imread(str(tmp_path / "none.jpg")),
        lambda: cv2.imread(tmp_path),
        lambda: cv2.imread(None),
    ]
    for number, file in enumerate(files):
        (path := tmp_path / str(number)).write_bytes(file)
        for flags in -1, 0, 1, 2, 3, 4, 6, 17, 128, 129, 256, 257:
            calls += [
                functools.partial(decoded, file, flags),
                functools.partial(cv2_imread, path, flags),
            ]
    stats = assert_calls_agree(calls)
    assert stats["recorded_images"] > len(calls) / 2


def test_a_png_that_opencv_refuses_for_one_of_its_chunks_is_refused():
    def with_chunk(name, content, at):
        file, crc = encoded(photo(2), "PNG"), zlib.crc32(name + content)
        chunk = struct.pack(f">I4s{len(content)}sI", len(content), name, content, crc)
        return file[:at] + chunk + file[at:]

    names = b"bKGD fcTL abcd a1_d prVt cHRM gAMA iCCP pHYs sBIT sRGB tIME iTXt tEXt zTXt PLTE"
    calls = [
        lambda chunk=(name, size, at): decoded(with_chunk(chunk[0], bytes(chunk[1]), chunk[2]))
        for name in names.split()
        for size in (0, 1, 3, 6, 8_100_000)
        for at in (33, -12)
    ]
    assert any(call() is None for call in calls)
    assert_calls_agree(calls)


def cv2_imread(path, flags):
    return cv2.imread(path, flags)


def test_a_turned_photo_and_one_that_opencv_must_decode_are_transformed_without_a_break(any_device):
    files = [*map(turned, range(1, 9)), encoded(photo(2, mode="CMYK")), turned(6, "WEBP")]
    assert_recorded(
        [lambda file=file: cv2.resize(decoded(file), (33, 20)) for file in files], any_device
    )


def test_a_resize_without_an_exact_model_breaks_and_names_the_option_that_would_not():
    if not cv2.ipp.useIPP():
        pytest.skip("this OpenCV has no IPP")
    data = Made(
        1,
        lambda _: torch.from_numpy(cv2.resize(decoded(), (99, 50), interpolation=cv2.INTER_CUBIC)),
    )
    assert broken_calls(assert_as_without_offload(data)) == [
        'cv2.resize, which offload="approximate" would record'
    ]
    (ours,), stats = load(data, offload="approximate")
    assert stats["offload_breaks"] == {}
    assert (ours.int() - data[0]).abs().max() <= 1


def test_floats_are_resized_within_a_level_only_where_that_is_allowed():
    data = Made(1, lambda _: torch.from_numpy(cv2.resize(decoded() / 255, (99, 50))))
    assert broken_calls(assert_as_without_offload(data)) == [
        'cv2.resize, which offload="approximate" would record'
    ]
    (ours,), stats = load(data, offload="approximate")
    assert stats["offload_breaks"] == {}
    assert (ours - data[0]).abs().max() <= 1 / 255
    curved = Made(1, lambda _: cv2.resize(np.sqrt(decoded() / 255), (99, 50)))
    assert broken_calls(assert_as_without_offload(curved, offload="approximate")) == ["cv2.resize"]


@pytest.mark.skipif(not HAS_IPP_WARPS or not cv2.ipp.useIPP(), reason="needs IPP's warps")
def test_a_warp_without_an_exact_model_breaks_and_names_the_option_that_would_not():
    data = Made(1, lambda _: torch.from_numpy(cv2.warpAffine(decoded(), SHIFT, (99, 50))))
    assert broken_calls(assert_as_without_offload(data)) == [
        'cv2.warpAffine, which offload="approximate" would record'
    ]
    (ours,), stats = load(data, offload="approximate")
    assert stats["offload_breaks"] == {}
    assert (ours.int() - data[0]).abs().max() <= 1


def test_arithmetic_that_changes_while_the_worker_runs_is_followed_or_breaks():
    def without_vectors():
        cv2.setUseOptimized(False)
        try:
            return colours()
        finally:
            cv2.setUseOptimized(True)

    def colours():
        return cv2.cvtColor(cv2.warpAffine(decoded(), SHIFT, (123, 99)), cv2.COLOR_HSV2BGR)

    assert_calls_agree([colours, without_vectors, colours])


def test_a_mask_stays_exact_where_its_image_is_approximate():
    mask = encoded(photo(3, mode="L"), "PNG")

    def moved(number):
        matrix = SHIFT * [1, 0, 1] + [0, 1, number / 2]
        classes = cv2.warpAffine(
            decoded(mask, cv2.IMREAD_GRAYSCALE),
            matrix,
            (70, 70),
            flags=cv2.INTER_NEAREST,
            borderValue=255,
        )
        return torch.from_numpy(
            cv2.resize(classes, (31, 45), interpolation=cv2.INTER_NEAREST_EXACT)
        ).long()

    stats = assert_as_without_offload(Made(4, moved), 4, offload="approximate")
    assert HAS_IPP_WARPS or stats["offload_breaks"] == {}


def test_the_calls_also_give_the_bytes_of_opencv_4():
    folder = Path(os.environ.get("PINFEED_TEST_OPENCV_4", Path(sys.prefix) / "opencv-4"))
    if not folder.is_dir() or cv2.getVersionMajor() == 4:
        pytest.skip("needs OpenCV 4 beside OpenCV 5")
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    code = "import cv2, pytest; assert cv2.getVersionMajor() == 4; exit(pytest.main())"
    run(
        sys.executable,
        "-c",
        code,
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        env=os.environ | {"PYTHONPATH": path},
    )
