"""bench and tune from Python. The data sets sleep, so that a busy machine changes no verdict."""

import itertools
import time

import numpy as np
import pytest
import torch
from support import Made, Split, assert_same, draws

import pinfeed

QUICK = {"duration": 0.2, "warm_up": 0}


def slow(index):
    time.sleep(0.005)
    return index


@pytest.fixture
def array(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(12))
    return pinfeed.open_array(tmp_path / "x.npy")


def test_bench_finds_a_data_set_that_loads_on_the_calling_thread():
    result = pinfeed.bench(
        pinfeed.DataLoader(Made(8, slow), 4), lambda _: time.sleep(0.001), **QUICK
    )
    assert "calling thread: raise num_workers" in result.verdict and result.verdict in str(result)
    assert result.samples_per_second < 200 and result.step_samples_per_second <= 4000
    assert result.fed_ratio == result.samples_per_second / result.step_samples_per_second
    assert result.stats["fetch_seconds"] >= 0.005 * result.stats["samples"] > 0
    assert "fetch, blocked" in str(result) and "collate" in str(result)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("kind", ["map-style", "stream", "native", "Loader"])
def test_the_step_gets_the_batches_of_whole_epochs(kind, workers, array):
    dataset = {"map-style": Made, "stream": Split}.get(kind, lambda *_: array)(
        12, lambda i: {"data": i}
    )
    loader = (pinfeed.Loader if kind == "Loader" else pinfeed.DataLoader)(
        dataset, 4, num_workers=workers
    )
    seen, shares = [], []

    def step(batch):
        seen.extend(batch.pop("data").tolist())
        time.sleep(0.01)

    result = pinfeed.bench(loader, step, epochs=2, progress=shares.append, duration=0.01, warm_up=0)
    assert seen[:28] == [*range(12), *range(12), *range(4)]
    assert (result.stats["samples"], result.stats["batches"]) == (24, 6)
    assert 0 < result.step_samples_per_second <= 400
    assert shares == pytest.approx([n / 6 for n in range(1, 7)])


def test_bench_leaves_the_loader_and_the_generators_as_they_were():
    def run(measure):
        torch.manual_seed(0)
        loader = pinfeed.DataLoader(Made(12, draws), 4, shuffle=True, num_workers=1)
        batches = iter(loader)
        first = next(batches)
        measure(loader)
        return [first, *batches, *loader, loader.current_epoch]

    assert_same(run(lambda loader: pinfeed.bench(loader, **QUICK)), run(lambda _: None))


def test_an_error_of_the_step_or_of_the_data_set_is_raised_as_it_is(array):
    for loader in (pinfeed.DataLoader(range(4)), pinfeed.Loader(array, num_workers=1)):
        with pytest.raises(ZeroDivisionError):
            pinfeed.bench(loader, lambda _: 1 / 0)
    with pytest.raises(KeyError):
        pinfeed.tune(pinfeed.DataLoader(Made(4, {}.__getitem__)))
    with pytest.raises(pinfeed.Error, match="no batches"):
        pinfeed.bench(pinfeed.DataLoader([]))
    with pytest.raises(TypeError, match="not a torch"):
        pinfeed.bench(torch.utils.data.DataLoader(range(4)))


def test_bench_takes_an_endless_sampler():
    loader = pinfeed.DataLoader(range(4), 2, sampler=itertools.cycle(range(4)))
    assert pinfeed.bench(loader, **QUICK).fed_ratio is None


def test_tune_recommends_many_workers_for_a_data_set_that_waits(tmp_path):
    loader = pinfeed.DataLoader(Made(8, lambda _: time.sleep(0.02) or 0), 1)
    shares, page = [], tmp_path / "tune.html"
    result = pinfeed.tune(
        loader, num_workers=[0, 4], rounds=1, html=page, progress=shares.append, **QUICK
    )
    rates = {options["num_workers"]: row.samples_per_second for options, row in result.rows}
    assert list(rates) == ["auto", 0, 4] and rates[0] <= 50 and rates[4] <= 220
    assert result.options in ({"num_workers": 4}, {"num_workers": "auto"})
    assert "\n  num_workers=" in str(result) and "C++" not in str(result)
    assert page.read_text() == result.html and "<svg" in result.html
    assert shares == pytest.approx([1 / 3, 2 / 3, 1]) and loader.num_workers == 0


def test_the_options_that_tune_gives_make_a_loader(array):
    result = pinfeed.tune(pinfeed.Loader(array, 4), num_workers=[1], rounds=1, **QUICK)
    assert len(result.rows) == 2
    for options, _ in result.rows:
        assert len(list(pinfeed.Loader(array, 4, **options))) == 3


def test_the_page_and_the_timeline_replace_older_files_of_any_name(array, tmp_path):
    page, timeline = tmp_path / "\udce9.html", tmp_path / "\udce9.json"
    page.write_text("old")
    timeline.write_text("old")
    with page.open() as old_page, timeline.open() as old_timeline:
        with pinfeed.Loader(array, 4, trace_file=timeline) as loader:
            result = pinfeed.tune(loader, num_workers=[0], rounds=1, html=page, **QUICK)
        assert old_page.read() == old_timeline.read() == "old"
    assert page.read_text() == result.html and "traceEvents" in timeline.read_text()
