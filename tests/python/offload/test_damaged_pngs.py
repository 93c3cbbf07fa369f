"""PNGs that are broken under sound CRCs. The reference is the same code on the CPU."""

import random
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import torch
from offloading import assert_as_without_offload, encoded, load, opened, photo
from PIL import ImageFile
from png_reading import CROP, READERS
from support import Made, Split, assert_same, hook, seed_all
from torch.utils._pytree import tree_map_only

import pinfeed
from pinfeed.vision import defer

cv2 = pytest.importorskip("cv2")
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
LACKS_A_ROW = with_stream(SOUND, lambda stream: zlib.compress(zlib.decompress(stream)[:-241]))
MIXED = [SOUND, *BROKEN, *(encoded(photo(seed), "PNG") for seed in (2, 3, 4))]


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


@pytest.mark.parametrize("reader", READERS)
def test_the_data_sets_own_try_sees_the_damage_and_sound_files_stay_encoded(reader, any_device):
    dataset = Made(14, forgiving(READERS[reader], MIXED))
    stats = assert_as_without_offload(dataset, 2, any_device, num_workers=2)
    assert stats["decoded_gpu"] == (0 if any_device == "cpu" else 14)


@pytest.mark.parametrize("reader", READERS)
def test_random_damage_has_the_librarys_outcome(reader, any_device):
    rng = random.Random(0)

    def damage(stream):
        # Half of it is near the end, where libraries differ in what they accept.
        at = rng.randrange(rng.choice([0, len(stream) - 8]), len(stream))
        rows = zlib.decompress(stream)
        return rng.choice(
            [
                stream[:at] + bytes([stream[at] ^ 1 << rng.randrange(8)]) + stream[at + 1 :],
                stream[:at],
                stream + rng.randbytes(5),
                zlib.compress(rows[: -rng.choice([1, 241])]),
                zlib.compress(rows + bytes(rng.choice([1, 241]))),
            ]
        )

    files = [with_stream(SOUND, damage) for _ in range(100)]
    assert_as_without_offload(Made(100, forgiving(READERS[reader], files)), 20, any_device)


class Remembering:
    """Its samples depend on all calls before them."""

    def __init__(self, read):
        self.read, self.rng, self.calls, self.cache = read, np.random.default_rng(0), 0, {}

    def __call__(self, i):
        self.calls += 1
        try:
            if (number := i % len(MIXED)) not in self.cache:
                self.cache[number] = self.read(MIXED[number])
        except (OSError, RuntimeError, TypeError):
            return self(int(self.rng.integers(len(MIXED))))
        return self.cache[number], self.rng.random(), self.calls


class WithState(Made):
    def state_dict(self):
        return {"calls": self.make.calls}

    def load_state_dict(self, state):
        self.make.calls = state["calls"]


@pytest.mark.parametrize("kind", [Made, Split, WithState])
@pytest.mark.parametrize("reader", READERS)
def test_a_data_set_with_a_generator_a_counter_and_a_cache_gives_the_same(kind, reader, any_device):
    dataset = kind(24, Remembering(READERS[reader]))
    assert_as_without_offload(dataset, 3, any_device, num_workers=2)


@pytest.mark.parametrize("kind", [Made, Split, WithState])
@pytest.mark.parametrize("workers", [0, 2])
def test_such_a_data_set_gives_the_same_with_defer(gpu, kind, workers):
    options = {"num_workers": workers, "timeout": 0}
    ours, _ = load(kind(24, Remembering(defer(CROP))), 3, device="cuda", **options)
    assert_same(ours, load(kind(24, Remembering(READERS["pillow"])), 3, **options)[0])


@pytest.mark.parametrize("workers", [0, 2])
def test_defer_raises_for_a_path_in_each_epoch(gpu, workers, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(len(MIXED))]
    dataset = Made(14, forgiving(defer(CROP), paths))
    for files in (MIXED, MIXED[::-1]):
        for path, file in zip(paths, files, strict=True):
            path.write_bytes(file)
        batches, stats = load(dataset, 3, device="cuda", num_workers=workers, timeout=0)
        assert_same(batches, load(Made(14, forgiving(READERS["pillow"], files)), 3)[0])
        assert [word for _, words in batches for word in words].count("replaced") == 6
        assert stats["decoded_gpu"] == 14


def test_a_sound_file_is_checked_by_no_later_worker(any_device, request):
    # Bytes after their ends make them unlike any other test's.
    files = [SOUND + b"%b %d" % (request.node.name.encode(), i) for i in range(4)]
    count = hook("count_png_checks")

    def checks(i):
        before = count()
        READERS["pillow"](files[i])
        return count() - before

    epochs = [load(Made(4, checks), device=any_device, offload=True)[0] for _ in range(2)]
    assert min(epochs[0]) > 0 and epochs[1] == [0] * 4


def test_defer_leaves_a_png_that_pillow_has_opened_to_the_gpu_or_else_to_pillow(gpu):
    files, deferred = [*MIXED, LACKS_A_ROW], defer(CROP)
    dataset = Made(8, forgiving(lambda file: deferred(opened(file)), files))
    batches, stats = load(dataset, 4, device="cuda")
    assert_same(batches, load(Made(8, forgiving(READERS["pillow"], files)), 4)[0])
    assert stats["decoded_gpu"] == 7


def suppressing(file):
    with suppress(OSError):
        return READERS["pillow"](file)
    return READERS["pillow"](SOUND)


def on_a_thread(file):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(READERS["pillow"], file)
    return READERS["pillow"](SOUND) if future.exception() else future.result()


def checking_for_none(file):
    pixels = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)
    return checking_for_none(SOUND) if pixels is None else torch.from_numpy(pixels)


def breaking(file):
    try:
        return np.array(opened(file).convert("RGBA"))
    except OSError:
        return breaking(SOUND)


@pytest.mark.parametrize("read", [suppressing, on_a_thread, checking_for_none, breaking])
def test_other_ways_to_skip_a_file_see_the_damage(read, any_device):
    assert_as_without_offload(Made(len(MIXED), lambda i: read(MIXED[i])), 4, any_device)


def test_pillow_loads_it_if_it_was_told_to_accept_damage(any_device, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    dataset, deferred = Made(len(MIXED), lambda i: READERS["pillow"](MIXED[i])), defer(CROP)
    assert_as_without_offload(dataset, 4, any_device)
    ours, _ = load(Made(len(MIXED), lambda i: deferred(MIXED[i])), 4, device=any_device)
    assert_same(ours, load(dataset, 4)[0])


@pytest.mark.parametrize("reader", READERS)
def test_a_chunk_with_an_invalid_name_is_left_to_the_library(reader):
    def with_chunk(name, at):
        return SOUND[:at] + struct.pack(">I4sI", 0, name, zlib.crc32(name)) + SOUND[at:]

    files = [with_chunk(name, at) for name in (b"abcd", b"a1_d", b"IDAT") for at in (33, -12)]
    assert_as_without_offload(Made(len(files), forgiving(READERS[reader], files)), 2)


def handling_only_later_errors(file):
    image = opened(file).convert("RGB")
    try:
        return CROP(image.crop(image.getbbox()))
    except Exception:
        return torch.zeros(3, 40, 40, dtype=torch.uint8)


def using_no_pixels(file):
    return opened(file).convert("RGB").size


def outcomes(dataset, **options):
    """Each batch or the type of its error, for a loop that goes on after errors."""
    seed_all(5)
    loader, found = pinfeed.DataLoader(dataset, 2, num_workers=1, **options), []
    batches = iter(loader)
    for _ in range(len(loader)):
        try:
            found.append(tree_map_only(torch.Tensor, torch.Tensor.cpu, next(batches)))
        except Exception as error:
            found.append(type(error).__name__)
    loader.close()
    return found


@pytest.mark.parametrize("kind", [Made, Split])
@pytest.mark.parametrize("read", [*READERS.values(), handling_only_later_errors, using_no_pixels])
def test_without_a_handler_the_loop_gets_what_it_gets_without_offload(kind, read, any_device):
    # Pillow takes the first two, and torchvision neither.
    odd = [LACKS_A_ROW, with_stream(SOUND, lambda stream: stream[:-4]), *BROKEN]
    files, rng = [each for file in odd for each in (SOUND, SOUND, file, SOUND)], random.Random(0)
    dataset = kind(len(files), lambda i: (read(files[i]), rng.random()))
    expected = outcomes(dataset)
    assert {isinstance(each, str) for each in expected} == {False, True}
    assert_same(outcomes(dataset, device=any_device, offload=True), expected)


def test_without_a_try_the_error_is_the_librarys_own(any_device):
    with pytest.raises(OSError, match="truncated"):
        load(Made(2, lambda _: READERS["pillow"](CUT)), 2, device=any_device, offload=True)


def test_a_data_sets_own_sample_error_keeps_its_traceback():
    def refuses(_):
        raise pinfeed.SampleError("no good")

    with pytest.raises(pinfeed.SampleError, match=r"(?s)refuses.*no good|no good.*refuses"):
        load(Made(2, refuses), 2, offload=True)


def test_without_verify_it_fails_its_batch_by_name(gpu, tmp_path):
    (path := tmp_path / "cut.png").write_bytes(CUT)
    dataset = Made(2, forgiving(defer(CROP, verify=False), [SOUND, path]))
    with pytest.raises(pinfeed.SampleError, match=r"(?s)cut\.png.*verify=False"):
        load(dataset, 2, device="cuda")
