"""pinfeed.explain, and bench's advice to offload."""

import os
import random
from collections import deque

import numpy as np
import pytest
import torch
from PIL import Image, ImageStat
from support import Made
from torchvision import transforms

import pinfeed
from pinfeed._differences import differences

RECIPE = transforms.Compose([transforms.RandomResizedCrop(24), transforms.ToTensor()])


@pytest.fixture
def opened(photos):
    paths = sorted(photos.glob("*/*.jpg"))
    return lambda i: Image.open(paths[i % len(paths)]).convert("RGB")


@pytest.mark.parametrize("kind", [pinfeed.DataLoader, torch.utils.data.DataLoader])
def test_it_finds_equal_batches_and_leaves_the_loader_and_the_generators_alone(kind, opened):
    def first_batch(explains):
        torch.manual_seed(3)
        loader = kind(Made(20, lambda i: (RECIPE(opened(i)), i)), 4, True)
        return pinfeed.explain(loader, 3) if explains else None, next(iter(loader))

    report, batch = first_batch(True)
    assert (report.equal, report.samples, report.breaks) == (True, 12, {})
    assert report.recorded_images == 12
    assert min(report.plain_seconds, report.offload_seconds) > 0
    assert str(report).startswith("Equal: 3 batches of 12 samples")
    assert all(map(torch.equal, batch, first_batch(False)[1]))


def test_it_names_the_line_of_each_break(opened):
    def sample(i):
        return ImageStat.Stat(opened(i)).mean[0]

    report = pinfeed.explain(pinfeed.DataLoader(Made(8, sample), 4))
    ((place, count),) = report.breaks.items()
    assert (report.equal, count) == (True, 8)
    assert f"test_explain.py:{sample.__code__.co_firstlineno + 1} " in place
    assert place in str(report)


def test_it_names_the_field_that_differs(opened):
    def sample(i):
        return {"image": RECIPE(opened(i)), "exact": int(type(np.array(opened(i))) is np.ndarray)}

    report = pinfeed.explain(pinfeed.DataLoader(Made(8, sample), 4))
    assert not report.equal
    assert "batch['exact']: it differs by 1 on average" in report.text
    assert "['image']" not in report.text
    assert "ignores the seeds" not in report.text


def test_it_does_not_blame_offload_for_a_data_set_that_ignores_the_seeds():
    dataset = Made(8, lambda _: random.Random(os.urandom(8)).random())
    report = pinfeed.explain(pinfeed.DataLoader(dataset, 4))
    assert not report.equal
    assert "ignores the seeds" in report.text


def test_differences_are_found_in_any_container_and_none_in_equal_values():
    class Holder:
        def __init__(self, value):
            self.value, self.me = value, self

    def batch(n):
        image, nan = Image.new("L", (2, 2), n), float("nan")
        return [
            Holder(torch.full((2,), n).bfloat16()),
            {"a": (image, nan, str(n))},
            np.array([nan]),
        ]

    assert differences([batch(1)], [batch(1)]) == []
    places = [each.place for each in differences([batch(1)], [batch(2)])]
    assert places == ["[0].value", "[1]['a'][0]", "[1]['a'][2]"]


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_differences_are_found_in_slots_queues_nested_tensors_and_single_elements():
    class Slotted:
        __slots__ = ("unset", "value")

        def __init__(self, value):
            self.value = value

    def batch(n):
        rows = [torch.zeros(2), torch.full((3,), float(n))]
        nested = [torch.nested.nested_tensor(rows, layout=x) for x in (torch.strided, torch.jagged)]
        return [Slotted(rows[1]), deque(rows), *nested, rows[1][::3]]

    assert differences([batch(1)], [batch(1)]) == []
    places = [each.place for each in differences([batch(1)], [batch(2)])]
    assert places == ["[0].value", "[1][1]", "[2][1]", "[3][1]", "[4]"]


def test_bench_advises_offload_only_where_a_trial_shows_a_gain(opened, monkeypatch):
    from pinfeed import _explain  # noqa: PLC0415

    def verdict(dataset, worth):
        monkeypatch.setattr(_explain, "_WORTH_ADVISING", worth)
        loader = pinfeed.DataLoader(dataset, 4, num_workers=1)
        result = pinfeed.bench(loader, duration=0.2, warm_up=0.1, progress=False)
        assert result.verdict in result.text
        return result.verdict

    images = Made(64, lambda i: RECIPE(opened(i)))
    assert "offload=True" in verdict(images, 0)
    assert "offload" not in verdict(images, 1e9)
    assert "offload" not in verdict(Made(64, lambda i: sum(range(20_000))), 0)
