"""How much freed memory a worker keeps."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest
from support import Made

import pinfeed


def private_mib():
    found = re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) >> 10


@pytest.mark.parametrize("blocks_the_top", [False, True])
def test_what_one_large_sample_needed_is_given_back(blocks_the_top):
    kept = []

    def sample(index):
        before = private_mib()
        scratch = np.ones((200 << 20) * (index == 1), np.uint8)
        kept.extend(np.empty(1 << 20, np.uint8) for _ in range(32 * blocks_the_top))
        del scratch
        return before

    first, _, last = pinfeed.DataLoader(Made(3, sample), None, num_workers=1)
    assert last - first < 100


def test_the_samples_of_a_large_batch_reuse_their_pages():
    def sample(index):
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt, np.ones(1 << 20, np.uint8)

    faults = [
        int(batch[0][0]) for batch in pinfeed.DataLoader(Made(9 * 80, sample), 80, num_workers=1)
    ]
    pages_in_batch = (80 << 20) // resource.getpagesize()
    assert faults[-1] - faults[-2] < pages_in_batch / 10
