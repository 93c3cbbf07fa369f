"""Seeded programs of views, copies and writes, on a pool of images, arrays and tensors."""

import math
import random

import numpy as np
import torch
from offloading import encoded, opened, photo
from PIL import Image

FILES = [
    encoded(photo(1, (48, 36))),
    encoded(photo(2, (48, 36)), "PNG"),
    encoded(photo(3, (37, 45))),
    encoded(photo(4, (48, 36), "L")),
]
MOST_ELEMENTS = 60_000
NUMPY_TYPES = [np.uint8, np.int16, np.int64, np.float16, np.float32, np.float64, bool]
TORCH_TYPES = [torch.uint8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float]

# Each is Python source, so that a failure can show the program. x is a value of the pool, y one of
# the same library and if possible the same shape, and p the Program.
ON_BOTH = [
    *["x[p.index(x)]"] * 6,
    *["x[p.index(x)] = p.number()", "p.paste(x, y)", "p.paste(x, y)", "p.paste(x, p.noise(x))"],
    *["x.reshape(p.other_shape(x))"] * 3,
    "x.reshape(-1)",
    "x.flatten()",
    "x.swapaxes(p.axis(x), p.axis(x))",
    "x.squeeze()",
    "x[p.listed(x)]",
    *["x + p.number()", "x * p.number()", "p.number() - x", "x / 7", "x // 3", "x > 90", "-x"],
    *["x - p.by_axis(x)", "p.by_axis(x) * x", "x + y", "x * 0.25 + y * 0.75", "x - x"],
    *["x += p.number()", "x *= p.by_axis(x)", "x -= y", "x[x > 120] = 3", "x[p.index(x)] += 1"],
    *["x.clip(20, 200)", "x.round()", "x[...] = y", "x[...] = p.by_axis(x)"],
]
ON_ARRAYS = [
    *["torch.from_numpy(x)"] * 5,
    "torch.as_tensor(x, dtype=p.choice(TORCH_TYPES))",
    "torch.tensor(x)",
    *["x.transpose(p.order(x))"] * 2,
    *["x.astype(p.choice(NUMPY_TYPES))"] * 3,
    "x.astype(x.dtype, copy=False)",
    *["x.copy()", "x.copy('K')", "x.ravel()", "np.array(x)", "np.asarray(x)"],
    *["np.ascontiguousarray(x)", "np.asfortranarray(x)", "np.array([x, y])"],
    *["np.flip(x, p.axis(x))", "np.rot90(x)", "np.roll(x, p.randint(-9, 9), p.axis(x))"],
    *["np.stack([x, y], p.axis(x))", "np.concatenate([x, y, x], p.axis(x))", "np.dstack([x, y])"],
    "np.pad(x, p.widths(x), p.choice(['constant', 'edge', 'reflect', 'symmetric']))",
    "np.pad(x, p.widths(x), constant_values=p.widths(x))",
    *["np.repeat(x, 2, p.axis(x))", "np.tile(x, 2)", "np.broadcast_to(x, (2, *x.shape))"],
    *["np.where(x > 99, x, y)", "np.maximum(x, y)", "np.multiply(x, 2, out=y)"],
    *["np.full_like(x, 9)", "x.fill(5)", "x.view(np.int8)", "np.take(np.arange(256)[::-1], x)"],
    *["Image.fromarray(x)"] * 4,
]
ON_TENSORS = [
    *["x.numpy()"] * 4,
    *["x.permute(p.order(x))"] * 3,
    *["x.to(p.choice(TORCH_TYPES))"] * 3,
    *["x.contiguous()", "x.clone()", "x.detach()", "x.data", "x.view(p.other_shape(x))"],
    *["x[None].contiguous(memory_format=torch.channels_last)", "x.unsqueeze_(0)"],
    *["x.flip(p.axis(x))", "x.roll(p.randint(-9, 9), p.axis(x))", "x.unfold(p.axis(x), 3, 3)"],
    *[
        "torch.stack([x, y], p.axis(x))",
        "torch.cat([x, y], p.axis(x))",
        "x.chunk(2, p.axis(x))[-1]",
    ],
    *["torch.utils.data.default_collate([x, y])", "x.expand(2, *x.shape)"],
    "torch.nn.functional.pad(x, p.choices(range(-2, 4), k=4), value=7)",
    "torch.nn.functional.pad(x, p.choices(range(3), k=4), p.choice(['reflect', 'replicate']))",
    *["x.repeat(2, *[1] * x.ndim)", "x.repeat_interleave(2, p.axis(x))", "x.copy_(y)"],
    *["x.new_full(x.shape, 4)", "torch.zeros_like(x)", "x.fill_(6)", "x.clamp_(min=30)"],
    *["torch.where(x > 99, x, y)", "x.masked_fill(y > 99, 1)", "x.div_(p.by_axis(x))"],
]
ON_IMAGES = [
    *["np.array(x)"] * 4,
    *["np.asarray(x)", "np.array(x, np.float32)", "x.resize((48, 36))", "x.convert('L')"],
    *["x.paste(7, (3, 2, 20, 11))", "x.transpose(Image.FLIP_LEFT_RIGHT)"],
]
STARTS = [
    *["np.array(p.image())"] * 3,
    *["torch.from_numpy(np.array(p.image()))"] * 3,
    "p.image()",
    "np.full((40, 50, 3), 114, np.uint8)",
    "torch.zeros(3, 40, 50)",
]
# These read the elements, by a hook or by a fault.
BREAKS = ["x.sum()", "x.tolist() and None", "bool(x[(0,) * x.ndim])", "torch.Tensor(np.float32(x))"]


class Program(random.Random):
    def image(self):
        return opened(self.choice(FILES))

    def axis(self, x):
        return self.randrange(x.ndim)

    def order(self, x):
        return self.sample(range(x.ndim), x.ndim)

    def number(self):
        return self.choice([1, 2, 3, 77, 0.5, 1.7])

    def widths(self, x):
        return [(self.randint(0, 2), self.randint(0, 2)) if n > 3 else (0, 0) for n in x.shape]

    def index(self, x):
        steps = [1, 1, 1, 2, 3] + [-1, -1, -2] * isinstance(x, np.ndarray)

        def item(size):
            first, step = self.randrange(size // 2 + 1), self.choice(steps)
            last = self.randrange(size // 2, size)
            part = slice(first, last + 1, step) if step > 0 else slice(last, first or None, step)
            return self.choice([part, part, slice(None), slice(None), slice(None, None, step)])

        items = [item(size) for size in x.shape]
        if x.ndim > 2 and self.random() < 0.3:
            axis = self.axis(x)
            items[axis] = self.randrange(x.shape[axis])
        if self.random() < 0.1:
            items.insert(self.axis(x), None)
        return tuple(items)

    def listed(self, x):
        axis = self.axis(x)
        return (slice(None),) * axis + (self.choices(range(x.shape[axis]), k=3),)

    def other_shape(self, x):
        """With one axis split, or two joined."""
        shape, axis = list(x.shape), self.axis(x)
        if self.random() < 0.4:
            return [*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :]]
        factor = self.choice([n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
        return [*shape[:axis], factor, -1, *shape[axis + 1 :]]

    def _real(self, x, shape):
        values = np.random.default_rng(self.randrange(99)).integers(1, 9, shape)
        return values.astype(x.dtype) if isinstance(x, np.ndarray) else torch.tensor(values).to(x)

    def noise(self, x):
        return self._real(x, [min(size, 9) for size in x.shape])

    def by_axis(self, x):
        axis = min(range(x.ndim), key=lambda axis: x.shape[axis])
        return self._real(x, [x.shape[axis]] + [1] * (x.ndim - 1 - axis))

    def paste(self, x, y):
        pairs = zip(x.shape, y.shape, strict=True)
        sizes = [self.choice([n := min(pair), self.randint(1, n)]) for pair in pairs]

        def box(of):
            firsts = [self.randint(0, n - size) for n, size in zip(of.shape, sizes, strict=True)]
            return tuple(slice(a, a + size) for a, size in zip(firsts, sizes, strict=True))

        x[box(x)] = y[box(y)]


def _library(value):
    return next(kind for kind in (np.ndarray, torch.Tensor, Image.Image) if isinstance(value, kind))


def _layout(value):
    """Without the strides of axes of one element, which no library promises."""
    if isinstance(value, Image.Image):
        return value.mode, value.size
    strides = value.strides if isinstance(value, np.ndarray) else value.stride()
    steps = [stride for size, stride in zip(value.shape, strides, strict=True) if size > 1]
    return str(value.dtype), tuple(value.shape), steps


def _is_kept(value):
    if not isinstance(value, np.ndarray | torch.Tensor):
        return isinstance(value, Image.Image)
    return 1 <= value.ndim <= 6 and 0 < math.prod(value.shape) <= MOST_ELEMENTS


def _bits(value):
    """Comparable even if it holds a NaN. It stays lazy."""
    if isinstance(value, Image.Image):
        return np.array(value)
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.view({2: torch.int16, 4: torch.int32, 8: torch.int64}[value.itemsize])
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return value.view(f"i{value.itemsize}") if is_float else value


def run_program(seed, steps=25):
    """What each step did, and the values at the end."""
    p, pool, log = Program(seed), [], []
    for step in range(steps):
        names = {"p": p}
        if step < 2 or p.random() < 0.08:
            source, where = p.choice(STARTS), ""
        else:
            first = p.choice([len(pool) - 1, p.randrange(len(pool))])
            x, kind = pool[first], _library(pool[first])
            alike = [i for i, y in enumerate(pool) if _library(y) is kind]
            equal = [i for i in alike if _layout(pool[i])[1] == _layout(x)[1]]
            second = p.choice(p.choice([equal, equal, alike]))
            names |= {"x": x, "y": pool[second]}
            sources = ON_BOTH + (ON_ARRAYS if kind is np.ndarray else ON_TENSORS)
            sources = BREAKS if p.random() < 0.01 else sources
            source = p.choice(ON_IMAGES if kind is Image.Image else sources)
            where = f"x = {first}, y = {second}: "
        try:
            with np.errstate(all="ignore"):
                exec(source if "= " in source else f"made = {source}", globals(), names)
        except Exception as error:
            log.append(f"{where}{source} raises {type(error).__name__}")
            continue
        if _is_kept(made := names.get("made")):
            log.append(f"{where}{source} gives {len(pool)}, {_layout(made)}")
            pool.append(made)
        else:
            log.append(where + source)
    return log, [_bits(value) for value in pool]
