"""Accelerate and the Hugging Face Trainer. Run as a program, this file is the two ranks' script."""

import random

import datasets.distributed
import numpy as np
import pytest
import ranks
import torch
from support import Made, assert_same, draws, seed_all
from torch.utils.data import DistributedSampler, IterableDataset

import pinfeed


def new_accelerator(seed=0, **options):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, **options)
    seed_all(10 * seed + accelerator.process_index)
    return accelerator


def train(make_loader, seed, folder, resume=None, skip=None):
    """Each batch of three epochs, and the checkpoints with the number of batches before each."""
    accelerator = new_accelerator(seed)
    loader = pinfeed.accelerate.prepare(accelerator, make_loader(accelerator.process_index))
    assert accelerator.prepare(loader) is loader
    seen, files = [], {}

    def save(name):
        if resume is None:
            files[name] = len(seen)
            accelerator.save_state(folder / name)

    if resume is not None:
        accelerator.load_state(folder / resume)
    for epoch in range(loader.current_epoch, 3):
        ends = []
        batches = loader if skip is None else accelerator.skip_first_batches(loader, skip)
        for number, batch in enumerate(batches):
            torch.rand(())
            seen.append(torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, batch))
            ends.append(accelerator.gradient_state.end_of_dataloader)
            save(f"{epoch}-{number}")
        assert ends == [False] * (len(ends) - 1) + [True]
        save(f"{epoch}-end")
        skip = None
    accelerator.wait_for_everyone()
    return seen, files


def ids_of(batch):
    return batch.get("id", batch.get("index")) if isinstance(batch, dict) else batch[0]


def assert_each_sample_comes_once_an_epoch(batches, size):
    own = torch.cat([ids_of(batch).view(-1) for batch in batches]).view(3, -1)
    epochs = torch.cat(ranks.gather(own), dim=1)
    assert epochs.sort().values.tolist() == [list(range(size))] * 3
    assert epochs[0].tolist() != epochs[1].tolist()


def assert_it_shares_and_resumes(make_loader, folder, is_thorough):
    unbroken, files = train(make_loader, 0, folder)
    assert_each_sample_comes_once_an_epoch(unbroken, 24)
    last = len(unbroken) // 3 - 1
    for name in files if is_thorough else ("1-0", f"0-{last}", "0-end"):
        assert_same(train(make_loader, 1, folder, name)[0], unbroken[files[name] :])
    # As Accelerate's own examples resume.
    assert_same(train(make_loader, 1, folder, "1-1", skip=2)[0], unbroken[files["1-1"] :])


def stream(size=24):
    rows = datasets.Dataset.from_dict({"id": range(size)}).to_iterable_dataset(4)
    rows = rows.shuffle(seed=1, buffer_size=4, max_buffer_input_shards=1)
    return rows.map(lambda row: {"pixels": torch.rand(2)})


class Shuffled(IterableDataset):
    def __init__(self, numbers):
        self.numbers = numbers

    def __iter__(self):
        return map(draws, random.sample(self.numbers, len(self.numbers)))


class WithLength(Shuffled):
    def __len__(self):
        return len(self.numbers)


def map_style_data_sets_are_shared_and_resume(folder, is_thorough):
    ours = pinfeed.weighted_sampler([1, 2] * 12, replacement=False)
    for arguments in (
        {"batch_size": 3, "shuffle": True, "num_workers": 1, "persistent_workers": True},
        {"batch_size": None, "shuffle": True, "collate_fn": lambda row: [torch.tensor(row[0])]},
        {"batch_size": 3, "sampler": ours},
    ):
        assert_it_shares_and_resumes(
            lambda _, given=arguments: pinfeed.DataLoader(Made(24, draws), **given),
            folder,
            is_thorough,
        )


def streams_are_shared_and_resume(folder, is_thorough):
    for make_loader in (
        lambda _: pinfeed.DataLoader(stream(), 3, num_workers=1),
        lambda _: pinfeed.DataLoader(Shuffled(range(24)), 3),
    ):
        with ranks.messages() as said:
            assert_it_shares_and_resumes(make_loader, folder, is_thorough)
        assert not any("exact" in text for text in said)


def nothing_is_sharded_twice(folder, is_thorough):
    def native(rank):
        np.save(folder / f"{rank}.npy", np.arange(24))
        return pinfeed.Loader(
            pinfeed.open_array(folder / f"{rank}.npy"), 3, shuffle=True, num_workers=0
        )

    for make_loader in (
        native,
        lambda _: pinfeed.DataLoader(Made(24, draws), 3, sampler=DistributedSampler(range(24))),
        lambda rank: pinfeed.DataLoader(
            datasets.distributed.split_dataset_by_node(stream(), rank, 2), 3
        ),
        lambda rank: pinfeed.DataLoader(Shuffled(range(rank, 24, 2)), 3),
    ):
        assert_it_shares_and_resumes(make_loader, folder, is_thorough)
    accelerator = new_accelerator()
    for rows in (range(accelerator.process_index, 24, 2), range(24)):
        with ranks.messages() as said:
            loader = pinfeed.accelerate.prepare(
                accelerator, pinfeed.DataLoader(WithLength(rows), 3)
            )
        assert len(loader) == len(list(loader)) == 4
        assert any("is_sharded=True" in text for text in sum(ranks.gather(said), [])) == (
            len(rows) == 12
        )


def metrics_leave_out_the_padding(folder, is_thorough):
    accelerator = new_accelerator()
    np.save(file := folder / f"{accelerator.process_index}.npy", np.arange(15))
    for loader in (
        pinfeed.DataLoader(Made(15, draws), 3),
        pinfeed.DataLoader(Shuffled(range(15)), 3),
        pinfeed.DataLoader(pinfeed.open_array(file), 3),
        pinfeed.Loader(pinfeed.open_array(file), 3, num_workers=0),
    ):
        prepared = pinfeed.accelerate.prepare(accelerator, loader)
        gathered = [accelerator.gather_for_metrics(ids_of(batch)) for batch in prepared]
        assert sorted(torch.cat(gathered).tolist()) == list(range(15))
        assert prepared.stats()["samples"] >= 8


def ranks_get_as_many_batches_of_a_stream_of_texts(folder, is_thorough):
    loader = pinfeed.DataLoader(WithLength(range(5)), 2, collate_fn=lambda rows: str(len(rows)))
    prepared = pinfeed.accelerate.prepare(new_accelerator(), loader, is_sharded=False)
    assert ranks.gather((len(prepared), list(prepared))) == [(2, ["2", "1"])] * 2


def a_state_of_other_ranks_starts_its_epoch_again(folder, is_thorough):
    def prepared(seed):
        return pinfeed.accelerate.prepare(
            new_accelerator(seed), pinfeed.DataLoader(range(24), 3, True)
        )

    first, second = prepared(0), prepared(1)
    first.set_epoch(2)
    run = [(batch, first.state_dict()) for batch in first]
    with ranks.messages() as said:
        second.load_state_dict(run[1][1] | {"ranks": 3})
    assert "epoch 2 starts again" in said[0]
    assert_same(list(second), [batch for batch, _ in run])


def accelerates_own_prepare_is_warned_of(folder, is_thorough):
    from accelerate.data_loader import skip_first_batches

    accelerator = new_accelerator()
    with ranks.messages() as said:
        assert len(list(accelerator.prepare(pinfeed.DataLoader(range(8), 2)))) == 2
    assert len(said) == 1 and "pinfeed.accelerate.prepare" in said[0]
    with ranks.messages() as said:
        skip_first_batches(pinfeed.DataLoader(range(8), 2), 1)
    assert len(said) == 1 and "pinfeed.accelerate.prepare" in said[0]
    loader = pinfeed.accelerate.prepare(accelerator, pinfeed.DataLoader(range(8), 2))
    assert len(list(skip_first_batches(loader, 1))) == 1
    with pytest.raises(pinfeed.Error, match="accelerator.skip_first_batches"):
        pinfeed.accelerate._accelerates_skip(loader, 1)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def forward(self, id, pixels):
        self.seen.append({"id": id.clone(), "pixels": pixels.clone()})
        return {"loss": (self.weight * pixels.float()).square().mean() * torch.rand(())}


def run_trainer(make_loader, folder, resume=None, **arguments):
    import transformers

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            self.loader = pinfeed.accelerate.prepare(self.accelerator, make_loader())
            return self.loader

    arguments |= {"use_cpu": True, "ddp_backend": "gloo", "report_to": [], "disable_tqdm": True}
    arguments |= {"save_steps": 1 if resume is None else 99, "per_device_train_batch_size": 3}
    rows = Made(24, lambda index: {"id": index, "pixels": torch.zeros(2)})
    trainer = (Trainer if make_loader else transformers.Trainer)(
        Model(),
        transformers.TrainingArguments(folder, **arguments),
        torch.utils.data.default_collate,
        rows,
    )
    trainer.train(resume and str(folder / f"checkpoint-{resume}"))
    if make_loader:
        assert trainer.loader.stats()["samples"] >= 3 * len(trainer.model.seen)
    trainer.accelerator.wait_for_everyone()
    return trainer.model


def the_trainer_resumes_to_the_unbroken_run(folder, is_thorough):
    rows = Made(24, lambda index: {"id": index, "pixels": torch.rand(2)})
    for make_loader, arguments in (
        (lambda: pinfeed.DataLoader(stream(), 3), {"max_steps": 12}),
        (lambda: pinfeed.DataLoader(rows, 3, True, num_workers=1), {"num_train_epochs": 3}),
    ):
        unbroken = run_trainer(make_loader, folder, **arguments)
        assert_each_sample_comes_once_an_epoch(unbroken.seen, 24)
        for step in range(1, 12) if is_thorough else (8, 10):
            resumed = run_trainer(make_loader, folder, step, **arguments)
            assert_same(resumed.seen, unbroken.seen[step:])
            assert torch.equal(resumed.weight, unbroken.weight)
    stock = run_trainer(None, folder / "stock", num_train_epochs=3)
    assert_same(list(map(ids_of, unbroken.seen)), list(map(ids_of, stock.seen)))


SCENARIOS = [
    map_style_data_sets_are_shared_and_resume,
    streams_are_shared_and_resume,
    nothing_is_sharded_twice,
    metrics_leave_out_the_padding,
    ranks_get_as_many_batches_of_a_stream_of_texts,
    a_state_of_other_ranks_starts_its_epoch_again,
    accelerates_own_prepare_is_warned_of,
    the_trainer_resumes_to_the_unbroken_run,
]


@pytest.mark.parametrize("rank", [0, 1])
def test_a_native_data_set_gives_each_rank_its_half_of_a_split_batch(rank, tmp_path):
    from pinfeed.integrations.shares import Layout, MapShare

    np.save(tmp_path / "rows.npy", np.arange(12))
    loader = pinfeed.DataLoader(pinfeed.open_array(tmp_path / "rows.npy"), 4)
    turns, _ = MapShare(loader, Layout(rank, 2, True, True), 0, None).start(0, 0)
    halves = np.arange(12).reshape(3, 2, 2)[:, rank]
    assert [turn.batch["data"].tolist() for turn in turns] == halves.tolist()


@pytest.fixture(scope="module")
def output_of_two_ranks(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("ranks")
    return ranks.launch(__file__, folder, request.config.getoption("--slow"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_on_two_ranks(scenario, output_of_two_ranks):
    assert f"passed: {scenario.__name__}" in output_of_two_ranks, output_of_two_ranks


if __name__ == "__main__":
    ranks.run_scenarios(SCENARIOS)
