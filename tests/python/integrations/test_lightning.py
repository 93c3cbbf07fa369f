"""Real Lightning trainers on one rank."""

from functools import partial

import lightning
import numpy as np
import pytest
import torch
from lightning.fabric.utilities.data import _wrap_init_method
from lightning.pytorch.utilities import CombinedLoader
from lightning.pytorch.utilities.data import _update_dataloader
from lightning_runs import (
    Model,
    Saver,
    Unsized,
    assert_checkpoints_resume,
    assert_each_sample_comes_once_an_epoch,
    fit,
    numbers,
    shuffled,
    stream,
    trainer_with,
)
from support import Split, assert_same, draws, seed_all

import pinfeed

ONE_RANK = {
    "shuffled": (lambda _: shuffled(), {"validates": True}),
    "workers": (lambda _: shuffled(num_workers=1), {"in_hook": True, "counts_steps": True}),
    "persistent": (lambda _: shuffled(num_workers=1, persistent_workers=True), {}),
    "reloaded": (lambda _: shuffled(), {"in_hook": True, "reload_dataloaders_every_n_epochs": 1}),
    "validated often": (lambda _: shuffled(), {"validates": True, "val_check_interval": 2}),
    "validated in a worker": (lambda _: shuffled(), {"validates": "in a worker"}),
    "accumulated": (lambda _: shuffled(), {"accumulate_grad_batches": 3}),
    "limited": (lambda _: shuffled(30), {"limit_train_batches": 4}),
    "by steps": (lambda _: shuffled(), {"max_epochs": -1, "max_steps": 12}),
    "by steps and epochs": (lambda _: shuffled(), {"max_steps": 12}),
    "stream": (lambda _: pinfeed.DataLoader(stream(), 3), {"validates": True}),
    "stream in workers": (lambda _: pinfeed.DataLoader(stream(), 3, num_workers=2), {}),
    "stream, reloaded": (
        lambda _: pinfeed.DataLoader(stream(), 3),
        {"in_hook": True, "reload_dataloaders_every_n_epochs": 1},
    ),
    "sized stream": (lambda _: pinfeed.DataLoader(Split(12, draws), 3), {}),
    "native": (
        lambda folder: pinfeed.Loader(numbers(folder, 12), 3, shuffle=True, num_workers=0),
        {"validates": True},
    ),
    "native, reloaded": (
        lambda folder: pinfeed.Loader(numbers(folder, 12), 3, shuffle=True, num_workers=0),
        {"in_hook": True, "reload_dataloaders_every_n_epochs": 1},
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


class Wrapper:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader)

    def state_dict(self):
        return {"inner": self.loader.state_dict()}

    def load_state_dict(self, state):
        self.loader.load_state_dict(state["inner"])


class SizedWrapper(Wrapper):
    def __len__(self):
        return len(self.loader)


def test_a_resume_through_a_wrapper_is_exact_or_raises(tmp_path):
    def resume(wrapper, **options):
        def make():
            return wrapper(pinfeed.DataLoader(range(8), 2, **options))

        fit(make, 0, callbacks=[Saver(tmp_path)], max_epochs=1)
        return torch.cat(fit(make, 0, tmp_path / "1-step.ckpt", max_epochs=1)).tolist()

    assert resume(SizedWrapper) == [2, 3, 4, 5, 6, 7]
    with pytest.raises(pinfeed.Error, match="give the wrapper a __len__"):
        resume(Wrapper)
    assert resume(Wrapper, strict_resume=False) == [4, 5, 6, 7]


@pytest.mark.parametrize("kind", ONE_RANK)
def test_checkpoints_resume_to_the_unbroken_run(kind, tmp_path, request):
    make_loader, options = ONE_RANK[kind]
    is_thorough = request.config.getoption("--slow")
    run = assert_checkpoints_resume(lambda: make_loader(tmp_path), tmp_path, is_thorough, **options)
    if kind not in ("limited", "sized stream"):
        epochs = assert_each_sample_comes_once_an_epoch(run, 12)
        assert epochs[0] != epochs[1] != epochs[2]


def test_the_first_epochs_order_is_that_of_pytorchs_loader_under_lightning():
    theirs, ours = (
        fit(partial(kind, range(12), 3, True), 0, validates=True, max_epochs=1)
        for kind in (torch.utils.data.DataLoader, pinfeed.DataLoader)
    )
    assert_same(ours, theirs)


@pytest.mark.parametrize("kind", ["map-style", "streams", "native"])
@pytest.mark.parametrize("mode", ["max_size", "max_size_cycle", "min_size"])
def test_several_loaders_resume_from_every_step(mode, kind, tmp_path):
    def make(size):
        if kind == "native":
            np.save(tmp_path / f"{size}.npy", np.arange(size))
            rows = pinfeed.open_array(tmp_path / f"{size}.npy")
            return pinfeed.Loader(rows, 2, shuffle=True, num_workers=0)
        is_stream = kind == "streams"
        return pinfeed.DataLoader(Unsized(size) if is_stream else range(size), 2, not is_stream)

    def make_loader():
        return CombinedLoader({"long": make(10), "short": make(4)}, mode)

    saver = Saver(tmp_path)
    unbroken = fit(make_loader, 0, callbacks=[saver], max_epochs=2)
    assert len(unbroken) == (4 if mode == "min_size" else 10)
    for file, done in saver.files[:7]:
        assert_same((file, fit(make_loader, 1, file, max_epochs=2)), (file, unbroken[done:]))


@pytest.mark.parametrize("kind", ["shuffled", "native"])
def test_overfitting_repeats_its_batch(kind, tmp_path):
    make_loader = partial(ONE_RANK[kind][0], tmp_path)
    batches = assert_checkpoints_resume(make_loader, tmp_path, True, overfit_batches=2)
    rows = [(batch["data"] if kind == "native" else batch[0]).tolist() for batch in batches]
    assert rows == rows[:2] * 3


@pytest.mark.parametrize("kind", ["shuffled", "stream", "native"])
def test_hooks_that_look_at_a_batch_cost_no_sample(kind, tmp_path):
    class Looks(lightning.Callback):
        def on_train_start(self, trainer, *_):
            next(iter(trainer.train_dataloader))

        on_train_batch_end = on_validation_end = on_train_epoch_end = on_train_start

    make_loader, saver = partial(ONE_RANK[kind][0], tmp_path), Saver(tmp_path)
    options = {"validates": True, "num_sanity_val_steps": 0}
    unbroken = fit(make_loader, 0, callbacks=[Looks(), saver], **options)
    assert_each_sample_comes_once_an_epoch(unbroken, 12)
    for file, done in saver.files[2:6]:
        assert_same(fit(make_loader, 1, file, callbacks=[Looks()], **options), unbroken[done:])


def test_a_stream_that_is_shorter_than_its_len_resumes_from_its_last_batch(tmp_path):
    class Overstated(Unsized):
        def __len__(self):
            return 2 * self.size

    assert_checkpoints_resume(lambda: pinfeed.DataLoader(Overstated(6), 2), tmp_path, True)


@pytest.mark.parametrize("kind", ["shuffled", "native"])
def test_steps_that_take_two_batches_resume(kind, tmp_path, monkeypatch):
    def training_step(self, dataloader_iter):
        for _ in range(2):
            loss = take_step(self, next(dataloader_iter)[0], 0)
        return loss

    take_step = Model.training_step
    monkeypatch.setattr(Model, "training_step", training_step)
    assert_checkpoints_resume(partial(ONE_RANK[kind][0], tmp_path), tmp_path, True)


def test_a_subclass_keeps_what_it_adds_to_the_state(tmp_path):
    class Noted(pinfeed.DataLoader):
        def state_dict(self):
            return {"loader": super().state_dict(), "note": 7}

        def load_state_dict(self, state):
            notes.append(state["note"])
            super().load_state_dict(state["loader"])

    notes = []
    assert_checkpoints_resume(lambda: Noted(range(12), 3, True), tmp_path, False)
    assert set(notes) == {7}


@pytest.mark.parametrize("validates", [False, True])
def test_a_checkpoint_from_after_the_fit_resumes_it(validates, tmp_path):
    unbroken, trainer = fit(shuffled, 0, max_epochs=-1, max_steps=8), trainer_with(max_steps=3)
    seed_all(0)
    trainer.fit(model := Model(), shuffled())
    if validates:
        trainer.validate(model, shuffled(), verbose=False)
    trainer.save_checkpoint(tmp_path / "after.ckpt")
    assert_same(fit(shuffled, 1, tmp_path / "after.ckpt", max_epochs=-1, max_steps=8), unbroken[3:])


@pytest.mark.parametrize("kind", ["shuffled", "stream in workers", "native"])
@pytest.mark.parametrize("step", [1, 3])
def test_a_batch_whose_step_was_interrupted_comes_again(kind, step, tmp_path):
    class InStep(lightning.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == step:
                trainer.save_checkpoint(tmp_path / "in.ckpt")

    make_loader = ONE_RANK[kind][0]
    unbroken = fit(lambda: make_loader(tmp_path), 0, callbacks=[InStep()])
    assert_same(fit(lambda: make_loader(tmp_path), 1, tmp_path / "in.ckpt"), unbroken[step:])


def test_a_loader_is_rebuilt_though_its_class_was_first_imported_inside_a_hook(monkeypatch):
    theirs = torch.utils.data.DataLoader
    monkeypatch.setattr(theirs, "__init__", _wrap_init_method(theirs.__init__, "dataset"))
    loader = pinfeed.DataLoader(range(8), 2, shuffle=True, strict_resume=False)
    rebuilt = _update_dataloader(loader, range(4))
    assert torch.cat(list(rebuilt)).tolist() == [0, 1, 2, 3] and not rebuilt._pinfeed.is_strict
