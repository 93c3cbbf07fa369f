"""Lazy values that a data set keeps from one batch to the next."""

from collections import deque

import numpy as np
import pytest
import torch
from offloading import assert_as_without_offload, encoded, load, opened, photo
from support import Made
from torchvision.transforms import functional

from pinfeed import _core
from pinfeed.offload import kept_values, torch_face

SIZE = 320, 240
FILES = {
    "jpeg": encoded(photo(1, SIZE), quality=95),
    # The library decodes this one, and the recorder copies its pixels.
    "bmp": encoded(photo(2, SIZE), "BMP"),
}


@pytest.fixture(autouse=True)
def no_slack(monkeypatch):
    monkeypatch.setattr(kept_values, "_SLACK_BYTES", 0)


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("kept", [lambda x: x, lambda x: np.array(x) + 1, functional.to_tensor])
def test_a_cache_of_thumbnails_does_not_keep_their_photos(kind, kept, any_device):
    cache = {}

    def cached(index):
        if (key := index % 24) not in cache:
            cache[key] = kept(opened(FILES[kind]).resize((12, 10), box=(key, 0, *SIZE)))
        image = cache[key]
        return image * 2 if torch.is_tensor(image) else functional.to_tensor(image)

    stats = assert_as_without_offload(Made(30, cached), 2, any_device)
    assert stats["offload_breaks"] == {}

    def held(index):
        return cached(index), _core.held_picture_bytes()

    batches, _ = load(Made(24, held), 1, device=any_device, offload=True)
    first, *later = (int(size_bytes) for _, size_bytes in batches)
    assert first >= len(FILES[kind])
    assert max(later) < 5 * first


def test_a_shuffle_buffer_stays_lazy(simulated_gpu):
    buffer = deque()

    def delayed(_):
        while len(buffer) < 8:
            buffer.append(functional.to_tensor(opened(FILES["jpeg"]).resize((12, 10))))
        return torch_face.is_lazy(buffer.popleft())

    assert all(load(Made(40, delayed), device="cuda", offload=True)[0])
