"""Accelerate and the Hugging Face Trainer. Run as a program, this file is the two ranks' script."""

import itertools
import json
import os
import random
from unittest import mock

import datasets.distributed
import numpy as np
import pytest
import ranks
import torch
from support import Made, Split, assert_same, draws, seed_all
from torch.utils.data import BatchSampler, DistributedSampler, IterableDataset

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
        lambda _: pinfeed.DataLoader(stream(), 3, num_workers=1, is_sharded=False),
        lambda _: pinfeed.DataLoader(Shuffled(range(24)), 3, is_sharded=False),
    ):
        assert_it_shares_and_resumes(make_loader, folder, is_thorough)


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
        lambda rank: pinfeed.DataLoader(Shuffled(range(rank, 24, 2)), 3, is_sharded=True),
    ):
        assert_it_shares_and_resumes(make_loader, folder, is_thorough)
    accelerator = new_accelerator()
    for rows in (range(accelerator.process_index, 24, 2), range(24)):
        loader = pinfeed.DataLoader(WithLength(rows), 3)
        with pytest.raises(pinfeed.Error, match="is_sharded=True to pinfeed.accelerate.prepare"):
            pinfeed.accelerate.prepare(accelerator, loader)
        loader = pinfeed.accelerate.prepare(accelerator, loader, is_sharded=len(rows) == 12)
        assert len(loader) == len(list(loader)) == 4
    own = pinfeed.DataLoader(Shuffled(range(accelerator.process_index, 24, 2)), 3)
    with pytest.raises(pinfeed.Error, match="the ranks' streams differ"):
        list(pinfeed.accelerate.prepare(accelerator, own, is_sharded=False))


def ranks_that_are_seeded_alike_may_shuffle_and_then_divide(folder, is_thorough):
    class Sliced(IterableDataset):
        def __iter__(self):
            return iter(random.sample(range(24), 24)[accelerator.process_index :: 2])

    accelerator = new_accelerator()
    random.seed(0)
    loader = pinfeed.accelerate.prepare(
        accelerator, pinfeed.DataLoader(Sliced(), 3), is_sharded=True
    )
    assert_each_sample_comes_once_an_epoch([[batch] for _ in range(3) for batch in loader], 24)


def metrics_leave_out_the_padding(folder, is_thorough):
    accelerator = new_accelerator()
    for size in (1, 10, 13):
        np.save(file := folder / f"{accelerator.process_index}-{size}.npy", np.arange(size))
        rows = Made(size, draws)
        dealer = DistributedSampler(rows, accelerator.num_processes, accelerator.process_index)
        for loader in (
            pinfeed.DataLoader(rows, 3),
            pinfeed.DataLoader(rows, 3, sampler=dealer),
            pinfeed.DataLoader(rows, batch_sampler=BatchSampler(dealer, 3, False)),
            pinfeed.DataLoader(
                rows, batch_sampler=[range(size)[n : n + 4] for n in range(0, size, 4)]
            ),
            pinfeed.DataLoader(Shuffled(range(size)), 3, is_sharded=False),
            pinfeed.DataLoader(Split(size, draws), 3, num_workers=2, is_sharded=False),
            pinfeed.DataLoader(pinfeed.open_array(file), 3),
            pinfeed.Loader(pinfeed.open_array(file), 3, num_workers=0),
        ):
            tensors, objects = [], []
            for batch in pinfeed.accelerate.prepare(accelerator, loader):
                tensors += accelerator.gather_for_metrics({"ids": ids_of(batch)})["ids"].tolist()
                objects += accelerator.gather_for_metrics(ids_of(batch).tolist())
            assert sorted(tensors) == sorted(objects) == list(range(size)), (loader, size, tensors)


def ranks_get_as_many_batches_of_a_stream_of_texts(folder, is_thorough):
    loader = pinfeed.DataLoader(WithLength(range(5)), 2, collate_fn=lambda rows: str(len(rows)))
    prepared = pinfeed.accelerate.prepare(new_accelerator(), loader, is_sharded=False)
    assert ranks.gather((len(prepared), list(prepared))) == [(2, ["2", "1"])] * 2


def on_any_ranks(folder):
    accelerator = new_accelerator()
    np.save(file := folder / f"{os.getpid()}.npy", np.arange(60))
    size, rows = 6 // accelerator.num_processes, Made(60, draws)
    dealer = DistributedSampler(rows, accelerator.num_processes, accelerator.process_index)
    loaders = (
        pinfeed.DataLoader(rows, size, True),
        pinfeed.DataLoader(rows, size, sampler=dealer),
        pinfeed.DataLoader(rows, batch_sampler=BatchSampler(dealer, size, False)),
        pinfeed.DataLoader(Shuffled(range(60)), 2, is_sharded=False),
        pinfeed.DataLoader(pinfeed.open_array(file), size, True),
        pinfeed.Loader(pinfeed.open_array(file), size, shuffle=True, num_workers=0),
    )
    return accelerator, [pinfeed.accelerate.prepare(accelerator, loader) for loader in loaders]


def ids_of_all_ranks(batches):
    return sum(ranks.gather([n for batch in batches for n in ids_of(batch).tolist()]), [])


def a_checkpoint_is_left_for_other_ranks(folder, is_thorough):
    accelerator, loaders = on_any_ranks(folder)
    iterators = [iter(loader) for loader in loaders]
    heads = [ids_of_all_ranks(itertools.islice(batches, 3)) for batches in iterators]
    accelerator.save_state(folder)
    (folder / "heads").write_text(json.dumps(heads))


def the_checkpoint_of_other_ranks_resumes(folder, is_thorough):
    saved = folder.parent.parent / "two/a_checkpoint_is_left_for_other_ranks"
    accelerator, loaders = on_any_ranks(folder)
    accelerator.load_state(saved)
    for head, loader in zip(json.loads((saved / "heads").read_text()), loaders, strict=True):
        assert sorted(head + ids_of_all_ranks(loader)) == list(range(60))
        assert sorted(ids_of_all_ranks(loader)) == list(range(60))


def a_loaded_state_is_not_dropped_for_another_epoch(folder, is_thorough):
    first, second = (on_any_ranks(folder)[1][0] for _ in range(2))
    first.set_epoch(2)
    second.load_state_dict([first.state_dict() for _ in first][1])
    with pytest.raises(pinfeed.Error, match="in epoch 2, but set_epoch.. was given 0"):
        second.set_epoch(0)


def a_peek_after_loading_does_not_cost_the_epoch(folder, is_thorough):
    for first, second in zip(*(on_any_ranks(folder)[1] for _ in range(2)), strict=True):
        states = [first.state_dict() for _ in first]
        second.load_state_dict(states[1])
        next(iter(second))
        for start in (iter, lambda loader: loader.set_epoch(0)):
            with pytest.raises(pinfeed.Error, match="load the state again"):
                start(second)
        second.load_state_dict(states[1])
        assert [len(list(second)) for _ in range(2)] == [len(states) - 2, len(states)]


def loaders_are_divided_whenever_our_class_took_pytorchs_name(folder, is_thorough):
    accelerator, theirs = new_accelerator(), torch.utils.data.DataLoader
    assert not isinstance(theirs(range(8)), pinfeed.DataLoader)
    with mock.patch("torch.utils.data.DataLoader", pinfeed.DataLoader):
        assert len(list(accelerator.prepare(theirs(range(8), 2)))) == 2
        for kind in (theirs, pinfeed.DataLoader):
            with pinfeed.accelerate.preparing(accelerator, is_sharded=False):
                loader = accelerator.prepare(kind(Shuffled(range(8)), 2))
            assert sorted(ids_of_all_ranks(loader)) == list(range(8))


def accelerates_own_prepare_is_warned_of(folder, is_thorough):
    from accelerate.data_loader import skip_first_batches

    accelerator = new_accelerator()
    with ranks.messages() as said:
        assert len(list(accelerator.prepare(pinfeed.DataLoader(range(8), 2)))) == 2
    assert len(said) == 1 and "pinfeed.accelerate.prepare" in said[0]
    loader = pinfeed.accelerate.prepare(accelerator, pinfeed.DataLoader(range(8), 2))
    assert len(list(skip_first_batches(loader, 1))) == 1
    with pytest.raises(pinfeed.Error, match="accelerator.skip_first_batches"):
        pinfeed.integrations.accelerator._accelerates_skip(loader, 1)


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
        (lambda: pinfeed.DataLoader(stream(), 3, is_sharded=False), {"max_steps": 12}),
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


def the_trainer_resumes_a_stream_with_accumulation(folder, is_thorough):
    def make_loader():
        return pinfeed.DataLoader(stream(), 3, is_sharded=False)

    arguments = {"max_steps": 5, "gradient_accumulation_steps": 3}
    unbroken = run_trainer(make_loader, folder, **arguments)
    # An epoch's four batches take two steps.
    for step, batches in ((2, 4), (3, 7)):
        assert_same(
            run_trainer(make_loader, folder, step, **arguments).seen, unbroken.seen[batches:]
        )


def the_trainer_refuses_to_skip_other_batches(folder, is_thorough):
    def make_loader(first):
        rows = stream().filter(lambda row: row["id"] % 6 >= first)
        return lambda: pinfeed.DataLoader(rows, 3, is_sharded=False)

    run_trainer(make_loader(0), folder, max_steps=3)
    with pytest.raises(pinfeed.Error, match="the batches that the Trainer skips"):
        run_trainer(make_loader(1), folder, 2, max_steps=3)


def preparing_keeps_all_that_the_trainer_gives_its_loader(folder, is_thorough):
    import transformers

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            with pinfeed.accelerate.preparing(self.accelerator):
                self.loader = super().get_train_dataloader()
            return self.loader

    def collate(rows):
        return {name: 2 * column for name, column in torch.utils.data.default_collate(rows).items()}

    def train(kind):
        options = {"use_cpu": True, "ddp_backend": "gloo", "report_to": [], "disable_tqdm": True}
        options |= {"per_device_train_batch_size": 3, "dataloader_drop_last": True}
        rows = datasets.Dataset.from_dict(
            {"id": range(20), "pixels": [1.0] * 20, "note": ["a"] * 20}
        )
        arguments = transformers.TrainingArguments(folder, save_strategy="no", **options)
        (trainer := kind(Model(), arguments, collate, rows)).train()
        return trainer

    ours = train(Trainer)
    assert_same(ours.model.seen, train(transformers.Trainer).model.seen)
    assert ours.loader.stats()["samples"] == 27


SCENARIOS = [
    map_style_data_sets_are_shared_and_resume,
    streams_are_shared_and_resume,
    nothing_is_sharded_twice,
    ranks_that_are_seeded_alike_may_shuffle_and_then_divide,
    metrics_leave_out_the_padding,
    ranks_get_as_many_batches_of_a_stream_of_texts,
    a_checkpoint_is_left_for_other_ranks,
    a_loaded_state_is_not_dropped_for_another_epoch,
    a_peek_after_loading_does_not_cost_the_epoch,
    loaders_are_divided_whenever_our_class_took_pytorchs_name,
    accelerates_own_prepare_is_warned_of,
    the_trainer_resumes_to_the_unbroken_run,
    the_trainer_resumes_a_stream_with_accumulation,
    the_trainer_refuses_to_skip_other_batches,
    preparing_keeps_all_that_the_trainer_gives_its_loader,
]
ON_OTHER_RANKS = [the_checkpoint_of_other_ranks_resumes, metrics_leave_out_the_padding]


@pytest.mark.parametrize("seed", range(4))
def test_batches_are_dealt_out_as_accelerate_deals_them(seed):
    from accelerate.data_loader import BatchSamplerShard

    from pinfeed.loader.options import Share
    from pinfeed.loader.turns import count_turns, deal_keys

    rng = random.Random(seed)
    for _ in range(200):
        count, splits, evens, drops = rng.randint(2, 5), *(rng.random() < 0.5 for _ in range(3))
        size = rng.randint(1, 3) * (count if splits else 1)
        loader, real = (
            torch.utils.data.DataLoader(range(rng.randint(1, 40)), size, drop_last=drops),
            [],
        )
        for rank in range(count):
            theirs = BatchSamplerShard(loader.batch_sampler, count, rank, splits, evens)
            share = Share(rank, count, splits, evens)
            ours = list(deal_keys(iter(loader.batch_sampler), share, loader, []))
            assert [keys for keys, _, _ in ours] == list(theirs)
            assert count_turns(len(loader), share, drops) == len(theirs)
            real += [
                key for keys, _, padding in ours for key in keys[: max(0, len(keys) - padding)]
            ]
        assert drops or sorted(real) == list(loader.dataset)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_native_data_set_gives_each_rank_its_half_of_a_split_batch(rank, tmp_path):
    from pinfeed.loader.options import EpochOptions, Share

    np.save(tmp_path / "rows.npy", np.arange(12))
    loader = pinfeed.DataLoader(pinfeed.open_array(tmp_path / "rows.npy"), 4)
    batches = loader._pinfeed.start(loader, EpochOptions(share=Share(rank, 2, True)))
    halves = np.arange(12).reshape(3, 2, 2)[:, rank]
    assert [batch["data"].tolist() for batch in batches] == halves.tolist()


def test_a_subclass_may_also_have_a_protocol_as_its_base():
    from torch.distributed.checkpoint.stateful import Stateful

    class Own(pinfeed.DataLoader, Stateful):
        pass

    assert isinstance(loader := Own(range(4), 2), Stateful) and len(list(loader)) == 2
    assert not isinstance(pinfeed.DataLoader(range(4)), Own)


def test_an_old_accelerate_is_told_which_version_is_needed(monkeypatch):
    monkeypatch.setattr("accelerate.__version__", "1.4.0")
    with pytest.raises(ImportError, match="needs accelerate 1.6 or newer"):
        pinfeed.accelerate.prepare(None, pinfeed.DataLoader([0]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def output_of_two_ranks(folder, request):
    (folder / "two").mkdir()
    return ranks.launch(__file__, folder / "two", request.config.getoption("--slow"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_on_two_ranks(scenario, output_of_two_ranks):
    assert f"passed: {scenario.__name__}" in output_of_two_ranks, output_of_two_ranks


@pytest.mark.parametrize("count", [3, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 5))])
def test_on_other_ranks(count, folder, output_of_two_ranks):
    (folder / str(count)).mkdir()
    output = ranks.launch(__file__, folder / str(count), False, count=count)
    assert all(f"passed: {each.__name__}" in output for each in ON_OTHER_RANKS[count // 5 :]), (
        output
    )


if __name__ == "__main__":
    count = int(os.environ["WORLD_SIZE"])
    ranks.run_scenarios(SCENARIOS if count == 2 else ON_OTHER_RANKS[count // 5 :])
