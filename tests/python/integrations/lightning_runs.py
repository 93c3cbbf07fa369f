"""What the tests of Lightning share."""

import os

import datasets.distributed
import lightning
import numpy as np
import ranks
import torch
from support import Made, assert_same, draws, seed_all

import pinfeed

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Model(lightning.LightningModule):
    def __init__(self, make_loader=None, counts_steps=False):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.make_loader, self.counts_steps, self.seen = make_loader, counts_steps, []
        self.validated = []

    def train_dataloader(self):
        return self.make_loader()

    def on_train_epoch_start(self):
        if hasattr(dataset := getattr(self.trainer.train_dataloader, "dataset", None), "set_epoch"):
            dataset.set_epoch(self.current_epoch)

    def training_step(self, batch, number):
        self.seen.append(torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, batch))
        return self.weight.sum() * torch.rand(())

    def validation_step(self, batch, number):
        self.validated.append(batch)
        torch.rand(())

    def predict_step(self, batch, number):
        return batch

    def configure_optimizers(self):
        if self.counts_steps:
            assert self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), 0.1)


class Saver(lightning.Callback):
    """Saves at every moment of the first two epochs at which Lightning's own callbacks do."""

    def __init__(self, folder):
        self.folder, self.files = folder, []

    def save(self, trainer, model, moment):
        if trainer.current_epoch < 2 and not trainer.sanity_checking:
            self.files.append((self.folder / f"{len(model.seen)}-{moment}.ckpt", len(model.seen)))
            trainer.save_checkpoint(self.files[-1][0])

    def on_train_batch_end(self, trainer, model, *_):
        self.save(trainer, model, "step")

    def on_validation_end(self, trainer, model):
        self.save(trainer, model, "validation")

    def on_train_epoch_end(self, trainer, model):
        self.save(trainer, model, "epoch")


def trainer_with(**options):
    options = {"max_epochs": 3, "accelerator": "cpu", "enable_checkpointing": False} | options
    return lightning.Trainer(**QUIET, **options)


def fit(
    make_loader, seed, file=None, validates=False, in_hook=False, counts_steps=False, **options
):
    trainer = trainer_with(**options, limit_val_batches=int(bool(validates)))
    seed_all(10 * seed + trainer.global_rank)
    model = Model(make_loader, counts_steps)
    kept = {"num_workers": 1, "persistent_workers": True} if validates == "in a worker" else {}
    model.val_dataloader = lambda: pinfeed.DataLoader(range(2), **kept)
    trainer.fit(
        model, *([] if in_hook else [make_loader(), model.val_dataloader()]), ckpt_path=file
    )
    return model.seen


def assert_checkpoints_resume(make_loader, folder, is_thorough, **options):
    saver = Saver(folder)
    unbroken = fit(make_loader, 0, callbacks=[saver], **options)
    epoch = len(unbroken) // 3
    moments = {f"{epoch}-step", f"{epoch}-validation", f"{epoch}-epoch", f"{epoch + 1}-step"}
    files = [(file, done) for file, done in saver.files if is_thorough or file.stem in moments]
    assert len(files) >= 3
    for file, done in files:
        try:
            assert_same(fit(make_loader, 1, file, **options), unbroken[done:])
        except AssertionError as error:
            raise AssertionError(f"resumed from {file.name}") from error
    return unbroken


def assert_each_sample_comes_once_an_epoch(batches, size):
    columns = [
        batch.get("id", batch.get("index")) if isinstance(batch, dict) else batch[0]
        for batch in batches
    ]
    epochs = torch.cat(ranks.gather(torch.cat(columns).view(3, -1)), dim=1)
    assert epochs.sort().values.tolist() == [list(range(size))] * 3
    return epochs.tolist()


def stream(rank=0, world_size=1):
    rows = datasets.Dataset.from_dict({"id": range(12 * world_size)}).to_iterable_dataset(4)
    rows = datasets.distributed.split_dataset_by_node(rows, rank, world_size)
    rows = rows.shuffle(seed=1, buffer_size=4, max_buffer_input_shards=1)
    return rows.map(lambda row: {"pixels": torch.rand(2)})


def numbers(folder, size):
    file = folder / f"{os.getpid()}.npy"
    if not file.exists():
        np.save(file, np.arange(size))
    return pinfeed.open_array(file)


def shuffled(size=12, **arguments):
    return pinfeed.DataLoader(Made(size, draws), 3, shuffle=True, **arguments)


class Unsized(torch.utils.data.IterableDataset):
    def __init__(self, size):
        self.size = size

    def __iter__(self):
        return iter(torch.randperm(self.size))
