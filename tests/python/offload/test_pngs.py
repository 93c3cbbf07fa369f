"""PNGs under offload and defer. The reference is the same code in a loader without them."""

from functools import partial

import numpy as np
import pytest
import torch
from offloading import assert_as_without_offload, assert_calls_agree, encoded, opened, photo
from PIL import Image
from png_reading import CROP, READERS
from support import Made
from torchvision import io as tv_io
from torchvision import transforms

cv2 = pytest.importorskip("cv2")


def pngs_of_every_kind():
    files = {mode: encoded(photo(2, mode=mode), "PNG") for mode in ("RGB", "L", "P", "1", "I;16")}
    for mode in ("RGBA", "LA"):
        (image := photo(2, mode=mode)).putalpha(photo(4, mode="L"))
        files[mode] = encoded(image, "PNG")
    return files | {
        "stored": encoded(photo(3), "PNG", compress_level=0),
        "few colours": encoded(photo(3).quantize(9), "PNG"),
        "transparent": encoded(photo(3, mode="P"), "PNG", transparency=bytes(range(99))),
    }


@pytest.mark.parametrize("reader", READERS)
def test_every_kind_of_png_gives_the_librarys_pixels(reader, any_device):
    files = list(pngs_of_every_kind().values())

    def outcome(i):
        try:
            return READERS[reader](files[i])
        except RuntimeError as error:
            return str(error)

    stats = assert_as_without_offload(Made(len(files), outcome), 10, any_device, collate_fn=list)
    # Pillow makes a palette's pixels as it loads, before it is asked for RGB.
    on_the_gpu = 5 if reader == "pillow" else 6
    assert stats["decoded_gpu"] == (0 if any_device == "cpu" else on_the_gpu)


def test_a_png_keeps_its_alpha_and_its_indices_for_those_who_ask(any_device):
    def after_converting(file):
        with opened(file) as image:
            rgb = CROP(image.convert("RGB"))
        return rgb, np.array(image), np.array(image.resize((9, 9))), image.getpixel((3, 4))

    def unchanged(file):
        bytes_ = np.frombuffer(file, np.uint8).copy()
        flags = cv2.IMREAD_UNCHANGED, cv2.IMREAD_GRAYSCALE, cv2.IMREAD_ANYCOLOR
        by_opencv = [cv2.imdecode(bytes_, each) for each in flags]
        return np.array(opened(file)), tv_io.decode_image(torch.from_numpy(bytes_)), by_opencv

    files = [pngs_of_every_kind()[mode] for mode in ("RGBA", "LA", "P")]
    calls = [partial(use, file) for use in (after_converting, unchanged) for file in files]
    assert_calls_agree(calls, any_device)


def test_workers_decode_those_files_of_a_sample_that_would_pass_the_scratch_bound(any_device):
    if any_device == "cpu":
        pytest.skip("only a GPU has that bound")
    file = encoded(photo(1, mode="L").resize((7000, 6000), Image.NEAREST), "PNG")

    def blended(_):
        first, second = (opened(file).resize((90, 90), how) for how in (Image.BOX, Image.BILINEAR))
        return transforms.PILToTensor()(Image.blend(first, second, 0.5))

    stats = assert_as_without_offload(Made(1, blended), 1, "cuda")
    assert (stats["decoded_gpu"], stats["decoded_format"]) == (1, 1)
