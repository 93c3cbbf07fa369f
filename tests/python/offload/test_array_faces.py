"""NumPy's, torch's and torchvision's faces. Each case is source that leaves its result in R."""

import copy
import faulthandler
import io
import os
import pickle
import signal
import threading
import warnings
from functools import partial

import numpy as np
import pytest
import torch
import torchvision
from offloading import assert_as_without_offload, assert_calls_agree, encoded, load, opened, photo
from PIL import Image
from support import Made
from torch.nn.functional import pad
from torch.utils.data import default_collate
from torchvision import transforms, tv_tensors
from torchvision.transforms import functional, v2

import pinfeed

JPEG, PNG = encoded(photo(1, (96, 80))), encoded(photo(2, (96, 80)), "PNG")
GREY = encoded(photo(3, (96, 80), "L"))
# No hook can replace a reference that was taken before it.
unhooked_asarray = partial(np.asarray)

NAMES = {
    "np": np,
    "torch": torch,
    "io": io,
    "copy": copy,
    "pickle": pickle,
    "warnings": warnings,
    "Image": Image,
    "T": transforms,
    "F": functional,
    "v2": v2,
    "tv": tv_tensors,
    "pad": pad,
    "collate": default_collate,
    "decode": torchvision.io.decode_image,
    "unhooked": unhooked_asarray,
    "files": [torch.tensor(list(file), dtype=torch.uint8) for file in (JPEG, PNG, GREY)],
    "image": lambda: opened(JPEG),
    "grey": lambda: opened(GREY),
    "array": lambda file=JPEG: np.array(opened(file)),
    "levels": lambda file=JPEG: functional.pil_to_tensor(opened(file)),
    "floats": lambda file=JPEG: functional.to_tensor(opened(file)),
    "PNG": PNG,
}

STAYING_LAZY = """
R = F.normalize(floats(), [0.1, 0.2, 0.3], [0.5] * 3), F.normalize(F.to_tensor(grey()), 0.5, 0.2)
R = F.normalize(levels().half(), torch.ones(3), torch.full((3,), 3.0)), F.to_tensor(array())
R = v2.functional.normalize(F.to_tensor(grey()), [0.1, 0.2, 0.3], [0.5] * 3)
t = floats(); v = t[1]; F.normalize(t[:, 9:], [0.1, 0.2, 0.3], [0.5] * 3, True); R = t, v
t = levels(); R = F.convert_image_dtype(t, torch.uint8) is t, F.convert_image_dtype(t, torch.half)
R = F.normalize(T.RandomErasing(1, value="random")(floats()), [0.1] * 3, [0.3] * 3)
R = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float, True), v2.Normalize([0.5], [0.2])])(image())
R = [v2.Pad(5, 9, mode)(levels()) for mode in ("constant", "edge", "reflect")]
R = v2.Pad(4, fill={torch.Tensor: 99, "others": 0})(levels()), type(array()) == np.ndarray
x = v2.ToImage()(image()); R = x + levels(), levels() + x, x.clone(), x[0], x.add_(3), x
R = collate([v2.ToImage()(image())] * 2), collate([array(), array(PNG)])
R = collate([torch.rand(3, 80, 96), floats(), torch.zeros(3, 80, 96)])
x = collate([floats(), floats(PNG)]); R = x.roll(1, 0).mul_(0.3).add_(x.mul(0.7))
x = collate([T.RandomErasing(1)(floats()), floats(PNG)]); R = x * 0.3 + x.flip(0) * 0.7
x = collate([floats(), floats(PNG)]); x[..., 9:40, 5:70] = x[[1, 0]][..., 9:40, 5:70]; R = x
R = floats().reshape(3, 5, 2, 8, 6, 2, 8).permute(1, 4, 2, 5, 0, 3, 6).reshape(120, -1)
R = floats().unfold(1, 16, 16).unfold(2, 16, 16).permute(1, 2, 0, 3, 4).reshape(30, -1)
R = torch.zeros(2, 3, 99, 99); R[0, :, :80, :96].copy_(levels()); R[1, :, :80, :96] += floats()
R = floats().new(2, 3, 99, 99).fill_(7); R[1, :, 9:89, :96] = floats(PNG)
z = np.full((150, 150, 3), (1, 2, 3), "u1"); z[9:89, 50:146] = array(); R = Image.fromarray(z).size
a = array(); t = torch.from_numpy(a); t[:9] = 0; a[20:30] += 5; R = t, torch.tensor(a)
a = np.asarray(image()); R = [(x := torch.tensor(b), x.stride()) for b in (a, a.T[:, ::2])]
t = levels(); R = torch.tensor(t), torch.tensor(t, dtype=torch.half), t.zero_()
R = [(x := t.rot90(k, (-1, 1)), x.stride()) for k in range(-1, 4) for t in (floats(), levels())]
R = array()[..., :1].squeeze(2).astype("i8"), np.squeeze(array()[None]) + 1
t = floats(); R = torch.vstack([t, t]), torch.hstack([t, t[:, 9:]]), t.tile(2), t[0].tile(2, 1, 3)
t = floats()[0, 0]; R = torch.vstack([t, t]), torch.hstack([t, t])
a = array(); b = a.copy(); a[:] = 0; R = torch.as_tensor(b)
m = np.array([1.0, 2, 3]); r = array() - m; m[:] = 0; R = torch.from_numpy(r)
a = array().astype("f4"); a /= 255; a -= (0.1, 0.2, 0.3); np.clip(a, 0, 1, out=a); R = a
R = array()[..., [2, 1, 0]], floats()[[2, 1, 0]], np.dstack([np.array(grey())] * 3)
R = np.array([image(), image()]), np.asarray(floats()), np.require(array().T, requirements="C")
a = array(); a[a[..., 0] > 99] = (1, 2, 3); R = a, torch.arange(256).flip(0)[levels().long()]
R = [(x, x.stride()) for file in files for x in (decode(file), decode(file, "RGB"))]
a = np.stack([array(), array(PNG)]); R = [frame[::-1] for frame in a], [*zip(a, reversed(a))]
R = T.ToPILImage()(floats()).resize((9, 9)).size, torch.randn_like(floats()).shape
R = [(type(x).__module__, type(x).__name__) for x in (array(), floats())], array().base
"""

BREAKING = """
R = floats() ** 2.2, floats().sigmoid(), floats().add(1.5, alpha=0.37), np.exp(array() / 255)
R = (array() * 3.0 - 99).astype("u1"), (floats() * 900 - 99).to(torch.uint8)
R = (floats() * -0.0).clamp(min=0).view(torch.int32), (floats() / 0).bfloat16().view(torch.short)
warnings.simplefilter("error"); R = 1 / (array() // 255).astype("f4")
warnings.resetwarnings(); t = floats(); R = 0.3 * t[0] + 0.6 * t[1] + 0.1 * t[2]
a = array(); a[1:] = a[:-1]; a[:] = a[:, ::-1]; R = a
t = floats().view(-1); t[1:] = t[:-1]
t = floats()[:1].expand(3, -1, -1); t += 1
a = np.asarray(image()); a[0] = 0
R = array() + 300
R = torch.tensor(np.asarray(image())[::-1])
R = floats().rot90(1, (1, -2))
R = torch.tensor(floats(), requires_grad=True).requires_grad
R = F.normalize(floats(), [0] * 3, [0] * 3)
a = array(); v = unhooked(a); a[:9] = 0; a += 1; R = v.sum(), v
R = torch.Tensor(array().astype("f4")), np.arange(256)[::-1][array()], array().view("u2")
R = repr(array()[:2, :2]), repr(floats()[:, :2, :2]), array()[3, 4, 1], bytes(array().data)
R = pickle.loads(pickle.dumps([array(), floats(), type(array())])), copy.deepcopy(floats())
b = io.BytesIO(); torch.save(floats(), b); b.seek(0); R = torch.load(b)
t = floats().requires_grad_(); (t * t).sum().backward(); R = t.grad
R = torch.nn.Parameter(floats()).detach(), torch.nn.Parameter(torch.zeros(8, 32, 32)).detach()
R = floats().resize_(99999)[: 3 * 80 * 96], torch.neg(floats(), out=torch.ones(99, 9, 9))
S = type("S", (torch.Tensor,), {}); R = type(floats() + torch.ones(1).as_subclass(S)).__name__
R = (array() + np.ma.masked_less(np.arange(3), 1)).filled(9)
R = torch.jit.script(T.Normalize([0.1, 0.2, 0.3], [0.5] * 3))(floats())
a = array(); [a.__setitem__((y, x), 0) for y in range(40) for x in range(40)]; R = a
R = decode(files[0], "GRAY"), decode(files[0][:300])
"""


def calls_of(sources):
    def call(source):
        exec(source, names := dict(NAMES))
        return names["R"]

    return [partial(call, source) for source in sources.strip().splitlines()]


def test_views_tables_and_copies_give_the_libraries_values_without_a_break(any_device):
    calls = calls_of(STAYING_LAZY)
    stats = assert_as_without_offload(
        Made(len(calls), lambda number: calls[number]()), device=any_device
    )
    assert stats["offload_breaks"] == {}
    assert stats["recorded_images"] > len(calls)


@pytest.mark.filterwarnings("ignore")
def test_other_calls_break_and_give_the_libraries_values_or_errors(any_device):
    calls = calls_of(BREAKING)
    stats = assert_calls_agree(calls, any_device)
    assert sum(stats["offload_breaks"].values()) > len(calls)


def test_a_break_names_the_call_and_a_fault_its_line():
    def sample(_):
        functional.to_tensor(opened(JPEG)).sigmoid()
        return unhooked_asarray(np.array(opened(JPEG))).copy()

    line = sample.__code__.co_firstlineno
    assert assert_as_without_offload(Made(2, sample))["offload_breaks"] == {
        f"{__file__}:{line + 1} torch.sigmoid": 2,
        f"{__file__}:{line + 2} native code": 2,
    }


def test_system_calls_read_and_write_lazy_arrays(tmp_path):
    def sample(_):
        canvas = np.zeros((80, 96, 3), np.uint8)
        with open(tmp_path / "pixels", "w+b", buffering=0) as file:
            file.write(np.array(opened(JPEG)))
            file.seek(0)
            file.readinto(canvas)
        return canvas

    assert assert_as_without_offload(Made(1, sample))["recorded_images"] == 1


def test_threads_that_fault_at_once_all_see_the_whole_image():
    def sample(_):
        array, sums = unhooked_asarray(np.array(opened(PNG).resize((900, 900)))), []
        threads = [threading.Thread(target=lambda: sums.append(array.sum())) for _ in range(4)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
        return sums

    assert assert_as_without_offload(Made(4, sample))["recorded_images"] == 4


def test_pages_are_rendered_after_a_data_set_enables_faulthandler():
    def sample(_):
        faulthandler.disable()
        faulthandler.enable(2)
        return unhooked_asarray(np.array(opened(JPEG))).sum()

    assert assert_as_without_offload(Made(2, sample))["recorded_images"] == 2


def test_a_fault_elsewhere_still_ends_the_worker():
    def sample(_):
        array = np.array(opened(JPEG))
        return torch.from_numpy(np.lib.stride_tricks.as_strided(array, (2,), (1 << 46,))).sum()

    with pytest.raises(pinfeed.WorkerError, match=signal.SIGSEGV.name):
        load(Made(1, sample), offload=True)


def test_a_process_that_a_data_set_forks_can_read_its_arrays():
    def sample(_):
        array, (reader, writer) = unhooked_asarray(np.array(opened(JPEG))), os.pipe()
        if (child := os.fork()) == 0:
            os.write(writer, bytes([array[5, 5, 1]]))
            os._exit(0)
        os.waitpid(child, 0)
        return os.read(reader, 1)

    assert assert_as_without_offload(Made(1, sample))["recorded_images"] == 1


def test_a_padded_batch_and_its_mask_are_made_without_a_break(any_device):
    files = [encoded(photo(n, (90 + 7 * n, 120 - 9 * n))) for n in range(6)]

    def padded(images):
        batch, mask = (
            torch.zeros(len(images), 3, 128, 128),
            torch.ones(len(images), 128, 128).long(),
        )
        for row, image in enumerate(images):
            batch[row, :, : image.shape[1], : image.shape[2]].copy_(image)
            mask[row, : image.shape[1], : image.shape[2]] = 0
        return batch, mask

    dataset = Made(6, lambda number: functional.to_tensor(opened(files[number])))
    stats = assert_as_without_offload(dataset, 3, any_device, collate_fn=padded)
    assert (stats["recorded_images"], stats["offload_breaks"]) == (6, {})


def test_one_broken_sample_leaves_the_rest_of_its_batch_lazy(any_device):
    def sample(number):
        image = functional.to_tensor(opened(JPEG))
        return image.sigmoid() if number % 4 == 0 else image

    stats = assert_as_without_offload(Made(8, sample), 4, any_device)
    assert list(stats["offload_breaks"].values()) == [2]
