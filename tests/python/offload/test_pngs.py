"""PNGs under offload and defer. The reference is the same code in a loader without them."""

import itertools
import struct
import zlib
from functools import partial

import numpy as np
import pytest
import torch
from offloading import assert_as_without_offload, assert_calls_agree, encoded, load, opened, photo
from PIL import Image
from support import Made, Split, assert_same
from torchvision import io as tv_io
from torchvision import transforms

import pinfeed
from pinfeed.vision import defer

cv2 = pytest.importorskip("cv2")
CROP = transforms.Compose([transforms.CenterCrop(40), transforms.PILToTensor()])
SOUND = encoded(photo(1), "PNG")


def with_stream(png, change):
    """With sound CRCs. The file has one IDAT chunk."""
    start, end = png.index(b"IDAT"), len(png) - 16
    chunk = b"IDAT" + change(png[start + 4 : end])
    size, crc = struct.pack(">I", len(chunk) - 4), struct.pack(">I", zlib.crc32(chunk))
    return png[: start - 4] + size + chunk + crc + png[-12:]


CUT = with_stream(SOUND, lambda stream: stream[:-900])
BROKEN = [
    CUT,
    with_stream(SOUND, lambda stream: stream[:900] + b"\xff" * 40 + stream[940:]),
    with_stream(SOUND, lambda stream: zlib.compress(b"\7" + zlib.decompress(stream)[1:])),
]
READERS = {
    "pillow": lambda file: CROP(opened(file).convert("RGB")),
    "torchvision": lambda file: tv_io.decode_image(
        torch.frombuffer(bytearray(file), dtype=torch.uint8), "RGB"
    )[:, 9:49, 5:45],
    "opencv": lambda file: torch.from_numpy(
        cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)[9:49, 5:45].copy()
    ),
}


@pytest.fixture
def gpu(any_device):
    if any_device == "cpu":
        pytest.skip("without a GPU, defer decodes in the call")


def forgiving(read, files):
    def sample(i):
        try:
            return read(files[i % len(files)]), "read"
        except Exception:
            return read(SOUND), "replaced"

    return sample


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


@pytest.mark.parametrize("reader", READERS)
def test_the_data_sets_own_try_sees_a_stream_that_is_broken_under_sound_crcs(reader, any_device):
    files = [SOUND, *BROKEN, SOUND, SOUND, SOUND]
    dataset = Made(14, forgiving(READERS[reader], files))
    stats = assert_as_without_offload(dataset, 2, any_device, num_workers=2)
    assert stats["decoded_gpu"] == (0 if any_device == "cpu" else 14)


@pytest.mark.parametrize("reader", READERS)
def test_a_chunk_with_an_invalid_name_is_left_to_the_library(reader):
    def with_chunk(name, at):
        return SOUND[:at] + struct.pack(">I4sI", 0, name, zlib.crc32(name)) + SOUND[at:]

    files = [with_chunk(name, at) for name in (b"abcd", b"a1_d", b"IDAT") for at in (33, -12)]
    assert_as_without_offload(Made(len(files), forgiving(READERS[reader], files)), 2)


def test_a_try_around_a_break_sees_the_librarys_own_error(any_device):
    def sample(i):
        try:
            return np.array(opened(CUT if i == 1 else SOUND).convert("RGBA"))
        except OSError:
            return sample(i + 1)

    assert_as_without_offload(Made(4, sample), 2, any_device)


def test_a_data_sets_own_sample_error_keeps_its_traceback():
    def refuses(_):
        raise pinfeed.SampleError("no good")

    with pytest.raises(pinfeed.SampleError, match=r"(?s)refuses.*no good|no good.*refuses"):
        load(Made(2, refuses), 2, offload=True)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_that_is_made_twice_causes_a_warning(gpu, workers, caplog):
    dataset = Made(2, forgiving(defer(CROP), [SOUND, CUT]))
    load(dataset, 2, device="cuda", num_workers=workers, timeout=0)
    assert caplog.text.count("made twice") == 1


def test_workers_decode_those_files_of_a_sample_that_would_pass_the_scratch_bound(gpu):
    file = encoded(photo(1, mode="L").resize((7000, 6000), Image.NEAREST), "PNG")

    def blended(_):
        first, second = (opened(file).resize((90, 90), how) for how in (Image.BOX, Image.BILINEAR))
        return transforms.PILToTensor()(Image.blend(first, second, 0.5))

    stats = assert_as_without_offload(Made(1, blended), 1, "cuda")
    assert (stats["decoded_gpu"], stats["decoded_format"]) == (1, 1)


def test_without_a_try_the_error_is_the_librarys_own(any_device):
    with pytest.raises(OSError, match="truncated"):
        load(Made(2, lambda _: READERS["pillow"](CUT)), 2, device=any_device, offload=True)


@pytest.mark.parametrize("workers", [0, 2])
def test_defer_raises_for_a_broken_stream_in_the_data_sets_own_call(gpu, workers, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(5)]
    for path, file in zip(paths, [SOUND, SOUND, *BROKEN], strict=True):
        path.write_bytes(file)
    dataset = Made(15, forgiving(defer(CROP), paths))
    batches, _ = load(dataset, 3, device="cuda", num_workers=workers, timeout=0)
    assert_same(batches, load(dataset, 3)[0])
    assert [word for _, words in batches for word in words].count("replaced") == 9


class WithState(Made):
    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


@pytest.mark.parametrize("kind", [Split, WithState])
def test_a_batch_that_cannot_be_made_again_fails_with_the_files_path(kind, any_device, tmp_path):
    (path := tmp_path / "cut.png").write_bytes(CUT)
    sample = forgiving(lambda file: CROP(Image.open(file).convert("RGB")), [path])
    with pytest.raises(pinfeed.SampleError, match=r"cut\.png"):
        load(kind(2, sample), 2, device=any_device, offload=True)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_set_that_gives_other_samples_the_second_time_loses_none_in_silence(gpu, workers):
    files, deferred = itertools.chain([CUT], itertools.repeat(SOUND)), defer(CROP)
    dataset = Made(2, lambda _: deferred(next(files)))
    with pytest.raises(pinfeed.SampleError, match="PNG"):
        load(dataset, 2, device="cuda", num_workers=workers, timeout=0)
