"""Real Lightning trainers. Run as a program, this file is the two ranks' script."""

import json
import logging
import os
import warnings
from functools import partial

import datasets.distributed
import lightning
import numpy as np
import pytest
import ranks
import torch
from lightning.fabric.utilities.data import _wrap_init_method
from lightning.pytorch.utilities import CombinedLoader
from lightning.pytorch.utilities.data import _update_dataloader
from PIL import Image
from support import Made, Split, assert_same, draws, seed_all
from torch.utils.data import SubsetRandomSampler, WeightedRandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

import pinfeed

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
TWO_RANKS = {"devices": 2, "strategy": "ddp"}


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


class Unsized(torch.utils.data.IterableDataset):
    def __init__(self, size):
        self.size = size

    def __iter__(self):
        return iter(torch.randperm(self.size))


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


class Reporter(lightning.Callback):
    def on_train_end(self, trainer, model):
        torch.save(model.seen, f"{trainer.default_root_dir}/{trainer.global_rank}.pt")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [pinfeed.Loader, pinfeed.DataLoader])
def test_spawned_ranks_get_a_pickled_loader_and_share_its_samples(kind, tmp_path, monkeypatch):
    for name, value in {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(name, value)
    options = {"devices": 2, "strategy": "ddp_spawn", "default_root_dir": tmp_path}
    trainer = trainer_with(max_epochs=1, callbacks=[Reporter()], **options)
    trainer.fit(Model(), kind(numbers(tmp_path, 12), 3, shuffle=True, num_workers=1))
    seen = [batch["data"] for rank in range(2) for batch in torch.load(tmp_path / f"{rank}.pt")]
    assert sorted(torch.cat(seen).tolist()) == list(range(12))


def a_loader_made_before_the_ranks_start_reads_its_share(folder, is_thorough):
    def make_loader():
        return pinfeed.Loader(numbers(folder, 12), 3, shuffle=True, num_workers=1)

    run = assert_checkpoints_resume(make_loader, folder, is_thorough, **TWO_RANKS)
    assert_each_sample_comes_once_an_epoch(run, 12)


def a_python_data_set_resumes_with_each_ranks_draws(folder, is_thorough):
    run = assert_checkpoints_resume(
        lambda: shuffled(num_workers=1), folder, is_thorough, **TWO_RANKS
    )
    epochs = assert_each_sample_comes_once_an_epoch(run, 12)
    assert epochs[0] != epochs[1]


def a_stream_resumes_from_each_ranks_own_place(folder, is_thorough):
    def make_loader():
        return pinfeed.DataLoader(stream(torch.distributed.get_rank(), 2), 3, num_workers=1)

    run = assert_checkpoints_resume(make_loader, folder, is_thorough, in_hook=True, **TWO_RANKS)
    assert_each_sample_comes_once_an_epoch(run, 24)


def a_stream_is_shared_only_if_it_says_so(folder, is_thorough):
    with pytest.raises(pinfeed.Error, match="is_sharded=True to the DataLoader"):
        fit(lambda: pinfeed.DataLoader(Split(6), 3), 0, **TWO_RANKS)

    def make_loader():
        options = {"collate_fn": lambda rows: [torch.stack(rows)], "is_sharded": False}
        return pinfeed.DataLoader(Unsized(24), 3, **options)

    run = assert_checkpoints_resume(make_loader, folder, is_thorough, **TWO_RANKS)
    assert_each_sample_comes_once_an_epoch(run, 24)


def a_shared_streams_len_counts_one_ranks_steps(folder, is_thorough):
    model, trainer = Model(), trainer_with(max_epochs=2, num_sanity_val_steps=0, **TWO_RANKS)
    loaders = [pinfeed.DataLoader(Split(size), 2, is_sharded=False) for size in (10, 4)]
    trainer.fit(model, *loaders)
    assert (trainer.num_training_batches, len(model.seen), len(model.validated)) == (3, 6, 2)
    assert len(loaders[0]) == 5


def wrapped(_):
    sampler = WeightedRandomSampler([1, 2] * 12, 24, False, torch.Generator().manual_seed(1))
    return pinfeed.DataLoader(Made(24, draws), 3, sampler=sampler)


ON_ANY_RANKS = {
    "wrapped, without a generator": lambda _: pinfeed.DataLoader(
        Made(24, draws), 3, sampler=SubsetRandomSampler(range(24))
    ),
    "native": lambda folder: pinfeed.Loader(numbers(folder, 24), 3, shuffle=True, num_workers=0),
    "shuffled": lambda _: shuffled(24),
    "wrapped": wrapped,
}


def ids_of_all_ranks(batches):
    own = [n for b in batches for n in (b["data"] if isinstance(b, dict) else b[0]).tolist()]
    return sum(ranks.gather(own), [])


def seeded_alike(make, folder):
    seed_all(0)
    return make(folder)


def leave_checkpoints(folder, **options):
    for name, make in ON_ANY_RANKS.items():
        saver = Saver(folder / name)
        run = fit(
            partial(seeded_alike, make, folder), 0, callbacks=[saver], max_epochs=1, **options
        )
        (folder / name / "head").write_text(json.dumps(ids_of_all_ranks(run[:2])))


def assert_they_resume(folder, **options):
    for name, make in ON_ANY_RANKS.items():
        run = fit(partial(make, folder), 1, folder / name / "2-step.ckpt", max_epochs=2, **options)
        seen = json.loads((folder / name / "head").read_text()) + ids_of_all_ranks(run)
        assert sorted(seen) == sorted(2 * list(range(24))), name


def one_ranks_checkpoint_resumes_on_two(folder, is_thorough):
    assert_they_resume(folder.parent / "one rank", **TWO_RANKS)
    leave_checkpoints(folder, **TWO_RANKS)


class Sliced(Unsized):
    def __iter__(self):
        return iter(torch.randperm(self.size)[torch.distributed.get_rank() :: 2])


def ranks_that_shuffle_alike_do_so_from_one_ranks_checkpoint(folder, is_thorough):
    def make_loader():
        return seeded_alike(lambda _: pinfeed.DataLoader(Sliced(24), 3, is_sharded=True), folder)

    file = folder.parent / "one rank/stream/4-epoch.ckpt"
    own = torch.cat(fit(make_loader, 1, file, max_epochs=2, **TWO_RANKS))
    assert sorted(torch.cat(ranks.gather(own)).tolist()) == list(range(24))


def evaluation_counts_each_sample_once(folder, is_thorough):
    for loader in (
        pinfeed.DataLoader(range(7), 2),
        pinfeed.DataLoader(range(7)),
        pinfeed.DataLoader(Unsized(7), 3, is_sharded=False),
        pinfeed.Loader(numbers(folder, 7), 2, num_workers=0),
    ):
        model = Model()
        trainer_with(**TWO_RANKS).validate(model, loader, verbose=False)
        own = [b["data"] if isinstance(b, dict) else b for b in model.validated]
        assert sorted(torch.cat(ranks.gather(torch.cat(own))).tolist()) == list(range(7))


def samplers_that_lightning_wraps_resume(folder, is_thorough):
    def ours():
        sampler = pinfeed.weighted_sampler([1, 2] * 6, replacement=False)
        return pinfeed.DataLoader(Made(12, draws), 3, sampler=sampler)

    def theirs():
        sampler = WeightedRandomSampler([1, 2] * 6, 12, False, torch.Generator().manual_seed(1))
        return pinfeed.DataLoader(Made(12, draws), 3, sampler=sampler)

    for make_loader in (ours, theirs):
        run = assert_checkpoints_resume(make_loader, folder, is_thorough, **TWO_RANKS)
        assert_each_sample_comes_once_an_epoch(run, 12)


def options_survive_the_rebuilding_of_the_loader(folder, is_thorough):
    class Subclass(pinfeed.DataLoader):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)

    root = folder / str(torch.distributed.get_rank())
    for number in range(8):
        (root / str(number)).mkdir(parents=True)
        Image.new("RGB", (20, 20)).save(root / f"{number}/0.jpg")
    photos = ImageFolder(
        root, transforms.Compose([transforms.CenterCrop(8), transforms.ToTensor()])
    )
    lightning.seed_everything(0, workers=True)
    for kind in (pinfeed.DataLoader, Subclass):
        trainer, model = trainer_with(max_epochs=1, **TWO_RANKS), Model()
        trainer.fit(model, kind(photos, 2, shuffle=True, native=True))
        # Only the native path decodes in the core.
        assert trainer.train_dataloader.stats()["decode_seconds"] > 0
        for batches in (model.seen, trainer.predict(model, kind(photos, 2, native=True))):
            labels = torch.cat(ranks.gather(torch.cat([batch[1] for batch in batches])))
            assert sorted(labels.tolist()) == list(range(8))
        rebuilt = _update_dataloader(kind(range(8), device="cuda:7"), range(4))
        with pytest.raises(pinfeed.CudaError, match="'cuda:7'"):
            iter(rebuilt)


SCENARIOS = [
    a_loader_made_before_the_ranks_start_reads_its_share,
    a_python_data_set_resumes_with_each_ranks_draws,
    a_stream_resumes_from_each_ranks_own_place,
    a_stream_is_shared_only_if_it_says_so,
    a_shared_streams_len_counts_one_ranks_steps,
    one_ranks_checkpoint_resumes_on_two,
    ranks_that_shuffle_alike_do_so_from_one_ranks_checkpoint,
    evaluation_counts_each_sample_once,
    samplers_that_lightning_wraps_resume,
    options_survive_the_rebuilding_of_the_loader,
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def output_of_two_ranks(folder, request):
    (folder / "one rank").mkdir()
    leave_checkpoints(folder / "one rank")
    saver = Saver(folder / "one rank/stream")
    fit(lambda: pinfeed.DataLoader(Unsized(24), 6), 0, callbacks=[saver], max_epochs=1)
    is_thorough = request.config.getoption("--slow")
    return ranks.launch(__file__, folder, is_thorough, starts_its_own_ranks=True)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_on_two_ranks(scenario, output_of_two_ranks):
    assert f"passed: {scenario.__name__}" in output_of_two_ranks, output_of_two_ranks
    assert "pinfeed: warning" not in output_of_two_ranks


def test_two_ranks_checkpoint_resumes_on_one(output_of_two_ranks, folder):
    assert_they_resume(folder / "one_ranks_checkpoint_resumes_on_two")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    ranks.run_scenarios(SCENARIOS)
