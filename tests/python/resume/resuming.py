"""What the tests of resuming share."""

import io
import json
import random

import numpy as np
import torch
from support import Made, Split, draws, seed_all
from torch.utils.data import (
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    get_worker_info,
)

import pinfeed


class NumPyShuffle:
    def __iter__(self):
        return iter(np.random.permutation(14).tolist())


class Rotating:
    """Has a counter of its own, and the hooks for it."""

    turn = 0

    def __iter__(self):
        self.turn += 1
        yield from np.roll(np.arange(14), self.turn).tolist()

    def state_dict(self):
        return {"turn": self.turn}

    def load_state_dict(self, state):
        self.turn = state["turn"]


class Shuffled(IterableDataset):
    def __iter__(self):
        return iter(random.sample(range(14), 14))


def make(dataset=None, batch_size=3, **arguments):
    dataset = Made(14, draws) if dataset is None else dataset
    return pinfeed.DataLoader(dataset, batch_size, **arguments)


LOADERS = {
    "shuffled": lambda: make(shuffle=True),
    "workers": lambda: make(shuffle=True, num_workers=2),
    "persistent": lambda: make(shuffle=True, num_workers=2, persistent_workers=True),
    "generator": lambda: make(shuffle=True, num_workers=1, generator=seeded_generator()),
    "sampler's generator": lambda: make(
        sampler=RandomSampler(range(14), True, 40, seeded_generator())
    ),
    "numpy sampler": lambda: make(sampler=NumPyShuffle()),
    "sampler with hooks": lambda: make(sampler=Rotating(), num_workers=1),
    "distributed": lambda: make(sampler=DistributedSampler(range(14), 1, 0)),
    "iterable": lambda: make(Shuffled()),
    "iterable in workers": lambda: make(Split(14, draws), num_workers=2),
    "persistent iterable": lambda: make(Split(14, draws), num_workers=2, persistent_workers=True),
}


def seeded_generator():
    return torch.Generator().manual_seed(random.randrange(1000))


def started_with(seed, make_loader):
    seed_all(seed)
    return make_loader()


def train(loader, epochs=3):
    """Yields each batch, and None after each epoch."""
    for epoch in range(loader.current_epoch, epochs):
        if hasattr(loader.sampler, "set_epoch"):
            loader.sampler.set_epoch(epoch)
        yield from loader
        yield None


def through_a_file(state):
    file = io.BytesIO()
    torch.save(json.loads(json.dumps(state)), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


class Epochs(IterableDataset):
    """Counts its epochs, and moves to the next one's start when it runs out."""

    def __init__(self):
        self.epoch = self.next = 0

    def share(self):
        info = get_worker_info()
        return range(13)[info.id :: info.num_workers] if info else range(13)

    def __iter__(self):
        for number in self.share()[self.next :]:
            self.next += 1
            yield 100 * self.epoch + number
        self.epoch, self.next = self.epoch + 1, 0

    def state_dict(self):
        return {"epoch": self.epoch, "next": self.next}

    def load_state_dict(self, state):
        vars(self).update(state)
