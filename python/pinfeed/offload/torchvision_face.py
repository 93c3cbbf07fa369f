"""torchvision's face: its decoders, and its subclasses of Tensor, which may be lazy as they are."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torchvision import tv_tensors
from torchvision.io import image as image_io
from torchvision.transforms import functional
from torchvision.transforms.v2 import functional as v2_functional

from pinfeed import _core
from pinfeed.offload import hooks, probes, recorder, torch_face, torchvision_levels
from pinfeed.offload.lazy_arrays import require

_SIGNATURES = {"decode_jpeg": b"\xff\xd8", "decode_png": b"\x89PNG", "decode_image": b""}
_decode_image = image_io.decode_image


class _Recording:
    """Stands for a torch function, also in torchvision's sets of them, and records its calls."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return torch_face.call(self._function, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return bool(self._function == other)

    def __hash__(self) -> int:
        return hash(self._function)


def _torch_function(cls: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    original = vars(tv_tensors.TVTensor)["__torch_function__"].__func__
    return original(cls, _Recording(func), types, args, kwargs)


def _tensor_of(picture: _core.LazyPicture) -> Any:
    shape = picture.channels, picture.height, picture.width
    return torch_face.tensor_of([(picture, None)], shape, channels_last=True)


@probes.probe
def _decoder_agrees(is_jpeg: bool, channels: int) -> bool:
    pixels = torch.tensor(probes.noise(67, 93, channels)).reshape(67, 93, -1).permute(2, 0, 1)
    file = (image_io.encode_jpeg if is_jpeg else image_io.encode_png)(pixels.contiguous())
    picture = _core.LazyPicture.from_file(file.numpy().tobytes(), b"")
    if picture is None:
        return False
    ours, theirs = _tensor_of(picture), _decode_image(file)
    return ours.stride() == theirs.stride() and torch.equal(ours, theirs)


def _decoding(signature: bytes, _original: object) -> Callable[..., Any]:
    def record(input: Any, mode: Any = "unchanged", *args: Any, **kwargs: Any) -> Any:
        require(recorder.opens_files and not args and str(kwargs.pop("device", "cpu")) == "cpu")
        turns = kwargs.pop("apply_exif_orientation", False)
        name = mode.upper() if isinstance(mode, str) else mode.name
        require(not kwargs and name in ("UNCHANGED", "RGB"))
        is_path = not isinstance(input, torch.Tensor)
        require(not is_path or not signature)
        file = image_io.read_file(str(input)) if is_path else input
        require(file.dtype is torch.uint8 and file.ndim == 1 and file.is_contiguous())
        data = file.numpy().tobytes()
        require(data.startswith(signature))
        picture = recorder.open_file(data, input, name == "RGB")
        if picture is None:
            return NotImplemented
        is_upright = not turns or picture.exif_orientation == 1
        if not is_upright or not _decoder_agrees(data.startswith(b"\xff"), picture.channels):
            recorder.note_break("torchvision.io.decode_image")
            return NotImplemented
        return _tensor_of(picture.as_channels(3) if name == "RGB" else picture)

    return record


def hook_function(module: Any, name: str, recording: Callable[[Any], Callable[..., Any]]) -> None:
    """`recording` makes a record from the original, which may also be a kernel of v2."""
    original = getattr(module, name)
    hook = recorder.hooked(original, recording(original))
    hook.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]
    hooks.replace(module, name, hook)
    for kernels in v2_functional._utils._KERNEL_REGISTRY.values():
        if kernels.get(torch.Tensor) is original:
            kernels[torch.Tensor] = hook
            kernels[tv_tensors.Image] = v2_functional._utils._kernel_tv_tensor_wrapper(hook)


def install() -> None:
    for kind in (tv_tensors.Image, tv_tensors.Mask, tv_tensors.Video):
        kind.__torch_function__ = classmethod(_torch_function)
        kind.as_subclass = torch_face.as_subclass
    for name, signature in _SIGNATURES.items():
        hook_function(image_io, name, partial(_decoding, signature))
    for name in ("to_tensor", "pil_to_tensor"):
        hook_function(functional, name, torchvision_levels.from_image)
    for name in ("convert_image_dtype", "normalize"):
        hook_function(functional, name, torchvision_levels.to_floats)
    for name in ("to_dtype_image", "normalize_image"):
        hook_function(v2_functional, name, torchvision_levels.to_floats)
