"""pinfeed.vision.Transform."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pinfeed import _core
from pinfeed.vision.steps import Step, natives

DType = Literal["uint8", "float32", "float16", "bfloat16"]
Layout = Literal["nchw", "nhwc"]


@dataclass(frozen=True)
class Transform:
    """How a decoded image becomes one field.

    Floats hold x / 255. uint8 keeps the pixels, and skips Normalize. `record_geometry` adds the
    fields FIELD_crop and FIELD_flip. `as_torchvision_v2` multiplies by 1 / 255 as v2's ToDtype
    does, where ToTensor divides.

    Images of different sizes are padded with zeros, below and on the right, to the batch's largest
    and then to multiples of `size_divisible`. With `collate="list"` the field is a list of them
    instead. Either way, FIELD_sizes has each image's height and width.
    """

    steps: Sequence[Step] = ()
    dtype: DType = "float32"
    layout: Layout = "nchw"
    field: str = "image"
    record_geometry: bool = False
    as_torchvision_v2: bool = False
    collate: Literal["pad", "list"] = "pad"
    size_divisible: int = 1

    def _native(self) -> _core.Transform:
        options = self.field, self.record_geometry, self.as_torchvision_v2
        batching = self.collate, self.size_divisible
        return _core.Transform(natives(self.steps), self.dtype, self.layout, *options, *batching)
