"""Real Lightning trainers on two ranks. Run as a program, this file is their script."""

import json
import logging
import warnings
from functools import partial

import lightning
import pytest
import ranks
import torch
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
from PIL import Image
from support import Made, Split, draws, seed_all
from torch.utils.data import SubsetRandomSampler, WeightedRandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

import pinfeed

TWO_RANKS = {"devices": 2, "strategy": "ddp"}

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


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
