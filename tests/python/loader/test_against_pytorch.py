"""The same arguments give the same batches, structure and len() as in PyTorch's loader."""

import collections
import functools
import inspect

import numpy as np
import pytest
import torch
import torch.utils.data as data
from support import Made, Split, assert_same, draws, seed_all
from torchvision import tv_tensors

import pinfeed

Point = collections.namedtuple("Point", "x name")
SIZE = 11


class Custom:
    def __init__(self, samples):
        self.rows = torch.tensor(samples)
        self.text = str(samples)


class Batched(Made):
    def __getitems__(self, indices):
        return [(index, len(indices)) for index in indices]


def nested(i):
    return {
        "large": torch.full((3, 100, 100), float(i)),
        "pair": (i, [i / 2, f"name {i}", b"raw"]),
        "point": Point(np.full((2, 2), i, np.int16), "é"),
        "more": collections.OrderedDict(flag=i % 2 == 0, scalar=np.float32(i)),
    }


def assert_like_pytorch(make_dataset, make_arguments, epochs=2):
    results = []
    for loader_type in (pinfeed.DataLoader, data.DataLoader):
        seed_all(7)
        dataset = make_dataset()
        loader = loader_type(dataset, **make_arguments(dataset))
        batches = [list(loader) for _ in range(epochs)]
        # The last draw shows that both took as much from the caller's generator.
        results.append((len(loader), batches, torch.rand(1)))
    assert_same(*results)


ARGUMENTS = {
    "defaults": lambda _: {},
    "batches": lambda _: {"batch_size": 4},
    "drop_last": lambda _: {"batch_size": 4, "drop_last": True},
    "all dropped": lambda _: {"batch_size": 40, "drop_last": True},
    "unbatched": lambda _: {"batch_size": None},
    "collate_fn": lambda _: {"batch_size": 3, "collate_fn": lambda rows: (len(rows), rows)},
    "shuffle": lambda _: {"batch_size": 4, "shuffle": True},
    "generator": lambda _: {
        "batch_size": 4,
        "shuffle": True,
        "generator": torch.Generator().manual_seed(3),
    },
    "list as sampler": lambda _: {"batch_size": 2, "sampler": [5, 5, -1, np.int64(2)]},
    "weighted": lambda _: {"batch_size": 4, "sampler": data.WeightedRandomSampler([1, 5, 2], 9)},
    "distributed": lambda d: {"batch_size": 2, "sampler": data.DistributedSampler(d, 3, 1)},
    "batch_sampler": lambda _: {"batch_sampler": [[3], [0, 1, 2, 9], [4, 4]]},
}
STREAM_ARGUMENTS = list(ARGUMENTS)[:6]
WORKERS = {
    "inline": {},
    "one": {"num_workers": 1, "prefetch_factor": 1},
    "three": {"num_workers": 3, "timeout": 60, "multiprocessing_context": "fork"},
    "persistent": {"num_workers": 2, "persistent_workers": True, "prefetch_factor": 3},
}


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("arguments", ARGUMENTS)
def test_map_style_batches_equal_pytorchs(arguments, workers):
    assert_like_pytorch(
        lambda: Made(SIZE, nested), lambda d: ARGUMENTS[arguments](d) | WORKERS[workers]
    )


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("arguments", STREAM_ARGUMENTS)
def test_iterable_batches_equal_pytorchs(arguments, workers):
    assert_like_pytorch(
        lambda: Split(SIZE, nested), lambda d: ARGUMENTS[arguments](d) | WORKERS[workers]
    )


def every_dtype(i):
    dtypes = [torch.bool, torch.uint8, torch.int32, torch.half, torch.bfloat16, torch.cdouble]
    return [torch.full((5,), i).to(dtype) for dtype in dtypes]


def boxes(i):
    return tv_tensors.BoundingBoxes([[0, 0, i, i]], format="XYXY", canvas_size=(20, 30))


def outputs(rows):
    whole = torch.arange(2 * 3 * 4 * 5.0).reshape(2, 3, 4, 5) + rows[0]
    return {
        "slice": whole[:, 1, ::2],
        "expanded": torch.tensor(rows).expand(4, -1),
        "channels_last": whole.contiguous(memory_format=torch.channels_last),
        "sparse": torch.eye(3).to_sparse(),
        "leaf": torch.ones(2, requires_grad=True),
        "array": np.arange(9000.0).reshape(90, 100).T,
        "objects": np.array(["a", None]),
        "long text": "x" * 3_000_000,
        "default": data.default_collate([whole, whole]),
        "none": None,
    }


KINDS = {
    "tensors": (lambda: data.TensorDataset(torch.rand(SIZE, 3), torch.arange(SIZE)), None),
    "list": (lambda: list("abcdefg"), None),
    "empty": (lambda: [], None),
    "subset": (lambda: data.Subset(Made(SIZE, nested), [9, 2, 4, 1]), None),
    "concatenation": (lambda: Made(4, float) + Made(3, float), None),
    "chain": (lambda: data.ChainDataset([Split(5), Split(7)]), None),
    "getitems": (lambda: Batched(SIZE, None), None),
    "dtypes": (lambda: Made(SIZE, every_dtype), None),
    "no elements": (lambda: Made(SIZE, lambda i: (torch.empty(0, 4), torch.tensor(i))), None),
    "strided samples": (lambda: Made(SIZE, lambda i: torch.arange(12).view(3, 4).T + i), None),
    "stacked subclass": (lambda: Made(SIZE, lambda i: tv_tensors.Image(torch.ones(1, 2, 2))), None),
    "listed subclass": (lambda: Made(SIZE, boxes), list),
    "growing": (lambda: Made(SIZE, lambda i: torch.ones(4**i)), torch.cat),
    "many tensors": (lambda: Made(3, lambda i: [torch.ones(999) * k for k in range(40)]), list),
    "custom batch": (lambda: Made(SIZE, int), Custom),
    "odd outputs": (lambda: Made(5, int), outputs),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_data_equal_pytorchs(kind, workers):
    make_dataset, collate = KINDS[kind]
    arguments = {"batch_size": 3, "num_workers": workers, "collate_fn": collate}
    assert_like_pytorch(make_dataset, lambda _: arguments, epochs=1)


def test_keys_need_not_be_numbers():
    table = {"a": 1, ("b", 2): 2, None: 3}
    assert_like_pytorch(lambda: table, lambda _: {"sampler": list(table), "num_workers": 2})


def test_channels_last_is_kept():
    batch = next(iter(pinfeed.DataLoader(range(2), num_workers=1, collate_fn=outputs)))
    assert batch["channels_last"].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_know_and_remember_what_pytorchs_do(persistent):
    def set_up(worker):
        info = pinfeed.get_worker_info()
        info.dataset.memory = [worker, torch.initial_seed(), *draws(0)]

    def make_dataset():
        def sample(index):
            info = data.get_worker_info()
            dataset.memory[0] += 100
            return info.id, info.num_workers, info.seed, torch.get_num_threads(), *dataset.memory

        dataset = Made(SIZE, sample)
        return dataset

    arguments = {"num_workers": 3, "worker_init_fn": set_up, "persistent_workers": persistent}
    assert_like_pytorch(make_dataset, lambda _: arguments | {"batch_size": 2})


@pytest.mark.parametrize("workers", [0, 2])
def test_an_iterables_draws_equal_pytorchs(workers):
    assert_like_pytorch(lambda: Split(SIZE, draws), lambda _: {"num_workers": workers})


@pytest.mark.parametrize("workers", [0, 2])
def test_zipped_loaders_shuffle_as_pytorchs(workers):
    def zipped(loader_type):
        torch.manual_seed(0)
        loader = loader_type(range(SIZE), 2, shuffle=True, num_workers=workers)
        return list(zip(loader, loader, strict=True))

    assert_same(zipped(pinfeed.DataLoader), zipped(data.DataLoader))


def test_unordered_delivery_has_every_batch():
    loader = pinfeed.DataLoader(range(50), 5, num_workers=3, in_order=False)
    assert sorted(torch.cat(list(loader)).tolist()) == list(range(50))


def test_the_signature_begins_with_pytorchs():
    def defaults(loader_type):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(loader_type).parameters.values()
        ]

    assert defaults(pinfeed.DataLoader)[:-5] == defaults(data.DataLoader)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"pin_memory_device": "xpu"}, "pin_memory_device"),
        ({"timeout": 3}, "timeout needs num_workers"),
        ({"num_workers": 1, "prefetch_factor": 0}, "at least 1"),
        ({"shuffle": True, "sampler": [0]}, "mutually exclusive"),
        ({"native": True}, "not torchvision's ImageFolder"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        pinfeed.DataLoader(range(3), **arguments)


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(pinfeed.CudaError, match="mps"):
        iter(pinfeed.DataLoader(range(3), device="mps"))


@pytest.mark.parametrize("options", [{}, {"device": "auto"}])
def test_our_class_can_be_assigned_to_pytorchs_name(options, monkeypatch):
    monkeypatch.setattr(data, "DataLoader", functools.partial(pinfeed.DataLoader, **options))
    loader = data.DataLoader(range(4), 2, num_workers=1, multiprocessing_context="fork")
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]
    assert loader.stats()["batches"] == 2


def test_an_old_pytorch_is_told_which_version_is_needed(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.5.1+cu121")
    with pytest.raises(ImportError, match="needs torch 2.6 or newer, and 2.5.1"):
        pinfeed.DataLoader([0])
