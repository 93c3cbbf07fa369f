"""States that commit 6affad5 saved resume to the batches that it went on with.

Run as a program with that commit's package, this file records them. The recordings never change.
"""

import hashlib
import io
import itertools
import json
import lzma
import random
import tarfile
import tempfile

import datasets
import pytest
import torch
import webdataset
from support import ROOT, Made, Split, draws, seed_all
from torch.utils.data import DistributedSampler, IterableDataset, RandomSampler

import pinfeed
from pinfeed import DataLoader, vision

RELEASE = ROOT / "tests/release"
RECORDING = RELEASE / "recorded-6affad5/python-states.json.xz"


class Shuffled(IterableDataset):
    def __iter__(self):
        return map(draws, random.sample(range(18), 18))


class Counting(IterableDataset):
    start = read = 0

    def __iter__(self):
        self.read, self.start = self.start, 0
        while self.read < 18:
            self.read += 1
            yield draws(self.read)

    def state_dict(self):
        return {"read": self.read}

    def load_state_dict(self, state):
        self.start = self.read = state["read"]


def table():
    rows = datasets.Dataset.from_dict({"id": range(18)}).to_iterable_dataset(2)
    return rows.shuffle(seed=1, buffer_size=4).map(lambda _: {"noise": torch.rand(())})


def shards(folder):
    with tarfile.open(path := f"{folder}/rows.tar", "w") as archive:
        for number in range(18):
            (member := tarfile.TarInfo(f"{number}.txt")).size = 1
            archive.addfile(member, io.BytesIO(b"x"))
    rows = webdataset.WebDataset(path, shardshuffle=False).shuffle(8)
    return rows.map(lambda row: draws(int(row["__key__"])))


def photos():
    steps = vision.Transform([vision.RandomResizedCrop(9), vision.RandomHorizontalFlip()], "uint8")
    return vision.ImageFolder(RELEASE / "data/photos", steps)


def own_generator():
    return RandomSampler(range(18), True, 70, torch.Generator().manual_seed(1))


ROWS, KEPT = Made(18, draws), {"num_workers": 1, "persistent_workers": True}
LOADERS = {
    "shuffled": lambda _: DataLoader(ROWS, 3, True),
    "persistent": lambda _: DataLoader(ROWS, 3, True, **KEPT),
    "own generator": lambda _: DataLoader(ROWS, 9, sampler=own_generator(), num_workers=1),
    "distributed": lambda _: DataLoader(ROWS, 2, sampler=DistributedSampler(ROWS, 2, 1)),
    "stream": lambda _: DataLoader(Shuffled(), 3),
    "stream in workers": lambda _: DataLoader(Split(18, draws), 3, num_workers=2),
    "stream with a state": lambda _: DataLoader(Counting(), 3),
    "stream with a state, persistent": lambda _: DataLoader(Counting(), 3, **KEPT),
    "datasets": lambda _: DataLoader(table(), 3, num_workers=1),
    "webdataset": lambda folder: DataLoader(shards(folder), 3, num_workers=1),
    "native": lambda _: DataLoader(photos(), 2, True),
    "Loader": lambda _: pinfeed.Loader(photos(), 2, shuffle=True, num_workers=0),
}
UNDER_TRAINERS = ["shuffled", "stream", "datasets", "Loader"]


def text_of(batch):
    fields = sorted(batch.items()) if isinstance(batch, dict) else enumerate(batch)
    return hashlib.sha256(repr([(n, each.tolist()) for n, each in fields]).encode()).hexdigest()[:8]


def plain(loader, state, moment):
    """The state after so many batches, and the rest of two epochs."""
    if state is not None:
        loader.load_state_dict(state)
    batches = (batch for _ in range(loader.current_epoch, 2) for batch in loader)
    list(itertools.islice(batches, moment))
    return loader.state_dict(), list(map(text_of, batches))


def accelerated(loader, state, moment):
    from accelerate import Accelerator

    return plain(pinfeed.accelerate.prepare(Accelerator(cpu=True), loader), state, moment)


def lightning_fit(loader, state, moment):
    import lightning

    class Model(lightning.LightningModule):
        def training_step(self, batch, number):
            seen.append(text_of(batch))

        def on_train_batch_end(self, *_):
            if len(seen) == moment:
                self.trainer.save_checkpoint(file)

        def configure_optimizers(self):
            return None

    seen, quiet = (
        [],
        dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False),
    )
    with tempfile.NamedTemporaryFile() as checkpoint:
        torch.save(state, file := checkpoint.name)
        trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", **quiet)
        trainer.fit(Model(), loader, ckpt_path=state and file)
        return torch.load(file), seen[moment:]


RUNS = [(plain, kind) for kind in LOADERS]
RUNS += itertools.product([accelerated, lightning_fit], UNDER_TRAINERS)
MOMENTS = (4, 6)


@pytest.fixture(scope="module")
def recorded():
    return json.loads(lzma.decompress(RECORDING.read_bytes()))


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize("run, kind", RUNS)
def test_a_stored_state_resumes_to_the_releases_batches(run, kind, recorded, tmp_path):
    for moment in MOMENTS:
        state, rest = recorded[f"{run.__name__}, {kind}, {moment}"]
        seed_all(1)
        assert run(LOADERS[kind](tmp_path), state, 0)[1] == rest


@pytest.mark.parametrize("kind", LOADERS)
def test_a_run_from_a_stored_state_can_be_saved_and_resumed_again(kind, recorded, tmp_path):
    state, rest = recorded[f"plain, {kind}, 4"]
    state, _ = plain(LOADERS[kind](tmp_path), state, 1)
    assert plain(LOADERS[kind](tmp_path), json.loads(json.dumps(state)), 0)[1] == rest[1:]


if __name__ == "__main__":
    results = {}
    for (run, kind), moment in itertools.product(RUNS, MOMENTS):
        with tempfile.TemporaryDirectory() as folder:
            seed_all(0)
            state = json.loads(json.dumps(run(LOADERS[kind](folder), None, moment)[0]))
            seed_all(1)
            results[f"{run.__name__}, {kind}, {moment}"] = (
                state,
                run(LOADERS[kind](folder), state, 0)[1],
            )
    RECORDING.write_bytes(lzma.compress(json.dumps(results).encode()))
