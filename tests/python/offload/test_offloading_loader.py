"""What a DataLoader promises with offload: its options, its reports, and finding a place again."""

import os
import random
import signal
import sys
from collections import OrderedDict
from functools import partial, wraps
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from offloading import assert_as_without_offload, encoded, load, opened, photo
from PIL import Image, ImageFile, ImageFilter
from support import Made, Split, assert_same, is_first_time, run, seed_all
from torch.utils.data import IterableDataset
from torchvision import transforms, tv_tensors

import pinfeed
from pinfeed import _core
from pinfeed.loader import packing
from pinfeed.offload import payoff, probes
from pinfeed.vision import defer

FILES = [encoded(photo(seed)) for seed in range(24)]
AUGMENT = transforms.Compose(
    [
        transforms.RandomResizedCrop(40),
        transforms.RandomHorizontalFlip(),
        transforms.RandAugment(),
        transforms.ToTensor(),
        transforms.Normalize(0.5, 0.25),
    ]
)


def sample(index, breaks=lambda index: False):
    image = opened(FILES[index % len(FILES)]).convert("RGB")
    if breaks(index):
        image = image.filter(ImageFilter.MedianFilter(3))
    return AUGMENT(image), index


BREAKING_LINE = f"{__file__}:{sample.__code__.co_firstlineno + 3}"


@pytest.mark.parametrize("kind", [Made, Split])
def test_batches_are_those_without_offload(any_device, kind):
    stats = assert_as_without_offload(kind(24, sample), 5, any_device, num_workers=2)
    assert (stats["recorded_images"], stats["offload_breaks"]) == (24, {})


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_that_start_afresh_record_too(method, tmp_path):
    (tmp_path / "a.jpg").write_bytes(FILES[0])
    (tmp_path / "main.py").write_text(
        f"""
import numpy, pinfeed, torch
from numpy import asarray
from PIL import Image

class Data:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.from_numpy(asarray(Image.open("a.jpg").rotate(9 * index)) / 255)

if __name__ == "__main__":
    options = dict(num_workers=1, multiprocessing_context="{method}", offload=True)
    (batch,) = loader = pinfeed.DataLoader(Data(), 4, **options)
    assert torch.equal(batch, torch.stack([Data()[index] for index in range(4)]))
    print(loader.stats()["recorded_images"], loader.stats()["offload_breaks"])
"""
    )
    assert run(sys.executable, "main.py", cwd=tmp_path) == "4 {}\n"


def test_the_users_own_process_gets_no_hook():
    def functions():
        return np.array, torch.from_numpy, Image.new, Image.Image.im, ImageFile.ImageFile.load

    before = functions()
    load(Made(4, sample), 2, offload=True)
    assert functions() == before


def test_offload_is_refused_where_it_cannot_work(photos):
    with pytest.raises(ValueError, match=r"needs num_workers > 0.*never in your own process"):
        pinfeed.DataLoader(Made(4, sample), offload=True)
    with pytest.raises(ValueError, match="Use True, False or 'approximate'"):
        pinfeed.DataLoader(Made(4, sample), num_workers=1, offload="exact")
    with pytest.raises(ValueError, match="runs no Python"):
        pinfeed.DataLoader(Made(4, sample), num_workers=1, offload=True, native=True)


def test_the_refusals_of_defer_and_of_native_point_to_offload():
    with pytest.raises(ValueError, match=r"does not know builtins.abs.*\n.*offload=True"):
        defer(transforms.Compose([abs, transforms.ToTensor()]))
    with pytest.raises(ValueError, match="offload=True"):
        pinfeed.DataLoader(Made(4, sample), native=True)


def test_a_break_is_counted_and_said_once_with_the_users_line(any_device, caplog):
    dataset = Made(24, partial(sample, breaks=lambda index: index % 4 == 1))
    stats = assert_as_without_offload(dataset, 3, any_device, num_workers=2)
    ((site, samples),) = stats["offload_breaks"].items()
    assert (site.split()[0], samples) == (BREAKING_LINE, 6)
    (warning,) = (record.getMessage() for record in caplog.records)
    assert site in warning


def test_the_warning_at_a_break_promises_equal_batches_only_where_they_are(caplog):
    for offload in (True, "approximate"):
        load(Made(2, partial(sample, breaks=bool)), 2, offload=offload)
    exact, approximate = (record.getMessage() for record in caplog.records)
    assert "batches are the same" in exact and "the same" not in approximate


def test_arithmetic_that_differs_from_the_librarys_is_not_used(monkeypatch):
    def resize(picture, size, resample, box, as_pillow_13):
        return ours(picture, size, Image.HAMMING, box, as_pillow_13)

    ours = _core.LazyPicture.resize
    monkeypatch.setattr(_core.LazyPicture, "resize", resize)
    monkeypatch.setattr(probes, "verdicts", {})
    stats = assert_as_without_offload(Made(4, sample), 2)
    assert [site.split()[1] for site in stats["offload_breaks"]] == ["Image.resize"]
    assert False in probes.verdicts.values()


def test_an_error_of_the_recorder_is_a_break_that_the_users_handler_does_not_see(monkeypatch):
    def fail(*arguments):
        raise OSError("a fault of ours")

    def careful(index):
        try:
            return sample(index)
        except OSError:
            return torch.zeros(3, 40, 40), -1

    monkeypatch.setattr(_core.LazyPicture, "crop", fail)
    assert sum(assert_as_without_offload(Made(4, careful), 2)["offload_breaks"].values()) == 4


@pytest.mark.parametrize(
    ("seconds", "images", "broken", "share"),
    [(1.5, 8, 8, 0.03), (0.5, 8, 8, 0.97), (1.5, 8, 1, 1), (1.5, 0, 0, 0.05)],
)
def test_recording_goes_on_where_it_pays_or_images_seldom_break(
    may_stop_recording, seconds, images, broken, share
):
    choice, recorded = payoff.Payoff(), []
    for _ in range(200):
        recorded.append(choice.records)
        choice.add(*((8, seconds, images, broken) if choice.records else (8, 1, 0, 0)))
    assert np.mean(recorded) == pytest.approx(share, abs=0.03)


def test_batches_stay_the_same_when_recording_stops(may_stop_recording):
    stats = assert_as_without_offload(Made(64, partial(sample, breaks=bool)), 4)
    assert 16 <= stats["recorded_images"] <= 48


def test_approximate_recording_stops_by_the_batch_alone(may_stop_recording):
    dataset = Made(64, partial(sample, breaks=lambda index: index >= 8))
    assert assert_as_without_offload(dataset, 8, offload="approximate")["recorded_images"] == 29


@pytest.mark.parametrize("kind", [Made, Split])
@pytest.mark.parametrize(("before", "after"), [(True, True), (True, False), (False, True)])
def test_a_resume_goes_on_whether_images_were_recorded_or_not(kind, before, after):
    def make(offload, breaks):
        # Reading a pixel is a break that changes nothing.
        def read(index):
            image, _ = sample(index)
            return image if not breaks(index) or image.max() < 9 else None

        seed_all(1)
        return pinfeed.DataLoader(kind(24, read), 3, num_workers=2, offload=offload)

    whole, first = list(make(False, bool)), make(before, lambda index: index % 2)
    head = [batch for batch, _ in zip(first, range(5), strict=False)][:5]
    state = first.state_dict()
    second = make(after, lambda index: index % 3 == 0)
    second.load_state_dict(state)
    assert_same(head + whole[5:6] + list(second), whole)


class Images(IterableDataset):
    def __init__(self, files, change):
        self.files, self.change = files, change

    def __iter__(self):
        return (transforms.PILToTensor()(self.change(opened(file))) for file in self.files)


@pytest.mark.parametrize("swapped", [False, True])
def test_a_stream_of_other_files_or_other_pixels_is_not_resumed(swapped):
    def make(files):
        turn = partial(
            Image.Image.rotate, angle=9 if swapped else random.SystemRandom().uniform(9, 99)
        )
        return pinfeed.DataLoader(Images(files, turn), 8, num_workers=1, offload=True)

    next(batches := iter(first := make(FILES)))
    second = make([*FILES[:6], FILES[7], FILES[6], *FILES[8:]] if swapped else FILES)
    second.load_state_dict(first.state_dict())
    del batches
    with pytest.raises(pinfeed.Error, match="does not repeat"):
        list(second)


@pytest.mark.parametrize("kind", [Made, Split])
def test_a_worker_that_is_killed_is_replaced_by_one_that_records(any_device, kind, tmp_path):
    def dying(index):
        if index == 13 and is_first_time(tmp_path / "killed"):
            signal.raise_signal(signal.SIGKILL)
        return sample(index)

    stats = assert_as_without_offload(kind(24, dying), 4, any_device, num_workers=2)
    assert stats["recorded_images"] >= 24
    assert (tmp_path / "killed").exists()


def test_threads_and_processes_of_a_data_set_get_the_right_pixels():
    from concurrent.futures import ThreadPoolExecutor

    def make(index):
        image = opened(FILES[index]).rotate(5)
        with ThreadPoolExecutor(3) as pool:
            parts = list(pool.map(lambda side: image.resize((side, side)).tobytes(), range(9, 15)))
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            os.write(writer, image.resize((9, 9)).tobytes())
            os._exit(0)
        os.waitpid(child, 0)
        return parts, os.read(reader, 999)

    assert_as_without_offload(Made(3, make))


@pytest.mark.parametrize("count", [1_600, pytest.param(100_000, marks=pytest.mark.slow)])
def test_a_workers_memory_stays_level(count):
    def measured(index):
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return *sample(index, lambda index: index % 50 == 0), pages * os.sysconf("SC_PAGE_SIZE")

    loader = pinfeed.DataLoader(Made(count, measured), 40, num_workers=1, offload=True)
    sizes = [int(batch[2].max()) for batch in loader]
    # A sample's file has 2 KB, and its tensor 19 KB.
    assert max(sizes[len(sizes) // 4 :]) - sizes[len(sizes) // 4] < 2 << 20
    assert loader.stats()["recorded_images"] == count


@pytest.fixture
def was_moved(monkeypatch):
    """Tells whether a tensor has come through the device."""
    from_device = packing.Unpacker.tensor

    @wraps(from_device)
    def marked(*arguments):
        vars((tensor := from_device(*arguments)).untyped_storage())["was_moved"] = True
        return tensor

    monkeypatch.setattr(packing.Unpacker, "tensor", marked)
    return lambda tensor: "was_moved" in vars(tensor.untyped_storage())


@pytest.mark.parametrize("sizes", [(4, 3, 2, 1), (3, 2, 5)])
def test_a_field_keeps_its_device_whatever_the_size_of_the_batch(sizes, simulated_gpu, was_moved):
    def devices(read, collate=None):
        order = [[number] * size for number, size in enumerate(sizes)]
        options = {"batch_sampler": order, "collate_fn": collate, "num_workers": 1}
        loader = pinfeed.DataLoader(Made(9, read), device="cuda", offload=True, **options)
        loader._pinfeed.moves_only_images = True
        return [list(map(was_moved, batch)) for batch in loader]

    with_depth = devices(lambda i: (sample(i)[0], torch.rand(1, 40, 40), i))
    assert with_depth == [[True, False, False]] * len(sizes)
    # As when the worker has stopped recording after the first batch.
    listed = devices(lambda i: torch.rand(3, 40, 40) if i else sample(i)[0], list)
    assert listed == [[True] * size for size in sizes]


@pytest.mark.parametrize("device", ["simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("first_break", [0, 4])
def test_only_images_are_moved_if_that_is_asked_for(device, first_break, request, was_moved):
    if device == "simulated":
        request.getfixturevalue("simulated_gpu")

    def collate(samples):
        images, labels = torch.utils.data.default_collate(samples)
        padding = torch.ones(len(images), 200, 200, dtype=torch.bool)
        padding[:, :9] = False
        others = SimpleNamespace(labels=labels, padding=padding, noise=torch.rand(4, 3, 2, 2))
        others.boxes = [tv_tensors.wrap(torch.rand(1, 4), like=BOXES), torch.empty(0, 4)]
        return OrderedDict(
            images=images, each=[tv_tensors.Image(s[0]) for s in samples], others=others
        )

    BOXES = tv_tensors.BoundingBoxes([0.0, 0, 1, 1], format="XYXY", canvas_size=(9, 9))
    dataset = Made(16, partial(sample, breaks=lambda index: 0 <= index - first_break < 4))
    expected, _ = load(dataset, 4, collate_fn=collate, num_workers=2)
    seed_all(5)
    options = {"num_workers": 2, "collate_fn": collate, "device": "cuda", "offload": True}
    loader = pinfeed.DataLoader(dataset, 4, pin_memory=device == "cuda", **options)
    loader._pinfeed.moves_only_images = True
    for batch, theirs in zip(loader, expected, strict=True):
        images, others = [batch["images"], *batch["each"]], batch["others"]
        on_host = [others.labels, others.padding, others.noise, *others.boxes]
        assert all(map(was_moved, images))
        assert not any(map(was_moved, on_host))
        assert others.labels.is_pinned() == (device == "cuda")
        assert_same(others, theirs["others"])
        assert all(
            map(torch.equal, [each.cpu() for each in images], [theirs["images"], *theirs["each"]])
        )
