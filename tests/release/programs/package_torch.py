"""Run in data/. Prints the digests of DataLoader's runs, new and resumed."""

import hashlib
import json
import random
from pathlib import Path

import torch
from torch.utils.data import Dataset, DistributedSampler, IterableDataset

import pinfeed as pf


class Draws(Dataset):
    def __len__(self):
        return 14

    def __getitem__(self, index):
        return torch.tensor([index, random.getrandbits(30), torch.randint(1 << 30, ())])


class Counter(IterableDataset):
    def __iter__(self):
        info = pf.get_worker_info()
        return (torch.tensor(number) for number in range(info.id, 17, info.num_workers))


def print_batches(name, loader):
    digest = hashlib.sha256()
    for _ in range(2):
        for batch in loader:
            fields = sorted(batch.items()) if isinstance(batch, dict) else [("", batch)]
            digest.update(repr([(key, value.tolist()) for key, value in fields]).encode())
    print(f"{name}: {digest.hexdigest()[:16]}")
    loader.close()


def seeded():
    return torch.Generator().manual_seed(3)


LOADERS = {
    "map": lambda: pf.DataLoader(
        Draws(), 4, True, None, None, 2, None, False, True, 60, None, None, seeded()
    ),
    "distributed": lambda: pf.DataLoader(
        dataset=Draws(),
        batch_size=2,
        shuffle=None,
        sampler=DistributedSampler(Draws(), 2, 1, seed=5),
        batch_sampler=None,
        num_workers=1,
        collate_fn=torch.stack,
        pin_memory=False,
        drop_last=False,
        timeout=0,
        worker_init_fn=None,
        multiprocessing_context="fork",
        generator=seeded(),
        prefetch_factor=2,
        persistent_workers=True,
        pin_memory_device="",
        in_order=True,
        device="cpu",
        native=False,
    ),
    "iterable": lambda: pf.DataLoader(Counter(), 3, num_workers=2, generator=seeded()),
    "native": lambda: pf.DataLoader(
        pf.vision.ImageFolder("photos", pf.vision.train_transform(8, "uint8")),
        4,
        True,
        generator=seeded(),
    ),
}

for name, make in LOADERS.items():
    print_batches(name, make())
    file = Path(f"../recorded/states/torch-{name}.json")
    resumed = make()
    resumed.load_state_dict(state=json.loads(file.read_text()))
    assert resumed.current_epoch == 0 and resumed.stats() == {} and resumed.worker_pids() == []
    print_batches(f"{name}, resumed", resumed)
