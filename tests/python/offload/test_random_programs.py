import os

import pytest
from offloading import load, unchanged
from random_programs import run_program
from support import Made, assert_same

# Such as "0:20000", for a longer hunt.
SEEDS = range(*map(int, os.environ.get("PINFEED_FUZZ_SEEDS", "0:200").split(":")))


@pytest.mark.filterwarnings("ignore")
def test_random_views_and_writes_give_what_the_libraries_give(any_device):
    for first in range(0, len(SEEDS), 200):
        seeds = SEEDS[first : first + 200]
        programs = Made(len(seeds), lambda number, seeds=seeds: run_program(seeds[number]))
        ours, stats = load(programs, 4, collate_fn=unchanged, device=any_device, offload=True)
        theirs, _ = load(programs, 4, collate_fn=unchanged)
        results = zip(seeds, sum(ours, []), sum(theirs, []), strict=True)
        for seed, (log, values), (true_log, true_values) in results:
            steps = "\n".join(true_log)
            assert log == true_log, f"seed {seed}:\n{steps}"
            for number, pair in enumerate(zip(values, true_values, strict=True)):
                try:
                    assert_same(*pair)
                except AssertionError:
                    pytest.fail(f"value {number} of seed {seed} differs:\n{steps}")
        # Or the libraries would have been compared with themselves.
        assert stats["recorded_images"] > 2 * len(seeds)
        assert sum(stats["offload_breaks"].values()) < stats["recorded_images"]
