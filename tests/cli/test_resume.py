import numpy as np
import pytest
from reference import assert_same


def joined(*dumps):
    return {name: np.concatenate([dump[name] for dump in dumps]) for name in dumps[0]}


def run_of(photos):
    """Two epochs of four batches, the last one short."""
    return photos, "--shuffle", "--seed", 3, "--epochs", 2, "--batch-size", 6, "--image-size", 24


@pytest.mark.parametrize("stop", range(9))
def test_a_run_stopped_at_any_batch_equals_an_unbroken_one(pinfeed, photos, device, stop, tmp_path):
    state = tmp_path / "state.json"
    run = (*run_of(photos), "--device", device)
    before = pinfeed.dump(*run, "--max-batches", stop, "--save-state", state, "--num-workers", 2)
    after = pinfeed.dump(*run, "--resume", state, "--num-workers", stop % 4)
    assert len(before["index"]) == stop * 6 - stop // 4 * 2
    assert_same(joined(before, after), pinfeed.dump(*run_of(photos)))


def test_a_run_may_be_stopped_after_every_batch(pinfeed, photos, tmp_path):
    state = tmp_path / "state.json"
    step = (*run_of(photos), "--max-batches", 1, "--save-state", state)
    dumps = [pinfeed.dump(*step)] + [pinfeed.dump(*step, "--resume", state) for _ in range(8)]
    assert_same(joined(*dumps), pinfeed.dump(*run_of(photos)))


def test_two_ranks_resumed_as_three_see_each_sample_once(pinfeed, tmp_path):
    rows, state = tmp_path / "rows.npy", tmp_path / "state.json"
    np.save(rows, np.arange(101))
    run = (rows, "--shuffle", "--batch-size", 4, "--uneven", "exact")
    stop = ("--max-batches", 3, "--save-state", state)
    dumps = [pinfeed.dump(*run, "--rank", rank, "--world-size", 2, *stop) for rank in range(2)]
    for rank in range(3):
        dumps.append(pinfeed.dump(*run, "--rank", rank, "--world-size", 3, "--resume", state))
    assert sorted(joined(*dumps)["data"]) == list(range(101))


def test_a_state_of_other_data_is_refused(pinfeed, tmp_path):
    rows, state, out = tmp_path / "rows.npy", tmp_path / "state.json", tmp_path / "out"
    np.save(rows, np.arange(10))
    pinfeed.dump(rows, "--batch-size", 2, "--max-batches", 1, "--save-state", state)
    np.save(rows, np.arange(10) + 1)
    assert "data set" in pinfeed("dump", rows, "--resume", state, "--out", out, code=1).stderr
    assert "gone" in pinfeed("dump", rows, "--resume", "gone", "--out", out, code=1).stderr
    assert not out.exists()
