"""The function that pinfeed.vision.defer returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch

from pinfeed import _core
from pinfeed.vision import handover
from pinfeed.vision import steps as _steps
from pinfeed.vision.foreign_transform import NoNativePath, translate_transform
from pinfeed.vision.handle import Handle
from pinfeed.vision.image_input import ImageInput, UnreadableImageError, read_input, read_leniently
from pinfeed.vision.transform import Transform
from pinfeed.vision.truncated import pillow_reads_truncated_files

_CPU = torch.device("cpu")
_SEED_COUNT = 1 << 62
_WAS_DECODED = (
    "defer() was given decoded pixels, so this image is transformed on the CPU, which is far "
    "slower.\n  Give it the file's path or bytes: leave out convert() and WebDataset's decode(), "
    "and cast a Hugging Face column to Image(decode=False)."
)


def _are_steps(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(s, _steps.Step) for s in value)


def _as_view(transform: Any, exact: bool) -> Transform:
    if isinstance(transform, _steps.Step):
        return Transform((transform,))
    if _are_steps(transform):
        return Transform(tuple(transform))
    if not isinstance(transform, Transform):
        return translate_transform(transform, exact)
    if transform.record_geometry:
        raise ValueError("defer() gives only the image, so leave record_geometry out.")
    return transform


def views_of(transform: Any, exact: bool) -> tuple[list[Transform], bool]:
    """The views, and whether they were given as a list."""
    is_list = isinstance(transform, list | tuple) and not _are_steps(transform)
    if not is_list:
        return [_as_view(transform, exact)], False
    try:
        return [_as_view(view, exact) for view in transform], True
    except NoNativePath as error:
        raise NoNativePath(
            f"{error}\n  Each item of this list is a view of its own. To chain them, use Compose."
        ) from None


class DeferredTransform:
    def __init__(
        self, views: Sequence[Transform], is_list: bool, turns_upright: bool, verifies: bool
    ) -> None:
        self._views, self._is_list = views, is_list
        self._turns_upright, self._verifies = bool(turns_upright), bool(verifies)
        self._recipe = self._build(self._turns_upright)
        self._outputs = [
            (torch.Size(shape), getattr(torch, view.dtype))
            for shape, view in zip(self._recipe.shapes(), views, strict=True)
        ]

    def __reduce__(self) -> Any:
        return type(self), (self._views, self._is_list, self._turns_upright, self._verifies)

    def __repr__(self) -> str:
        return f"defer({self._views if self._is_list else self._views[0]!r})"

    def __call__(self, image: Any) -> Any:
        views, _, _ = self._transform(image)
        return views if self._is_list else views[0]

    def _transform(self, image: Any) -> tuple[Sequence[torch.Tensor], ImageInput, int]:
        """The views, with the input and the seed that they were made from."""
        seed = int(torch.randint(_SEED_COUNT, (), device=_CPU))
        given = read_input(image, self._turns_upright)
        try:
            return self._apply(given, seed), given, seed
        except _core.SampleError as error:
            if (decoded := read_leniently(given)) is None:
                raise UnreadableImageError(*error.args) from None
            return self._apply(decoded, seed), decoded, seed

    def _apply(self, given: ImageInput, seed: int) -> Sequence[torch.Tensor]:
        file, name, was_decoded, turns_upright = given
        recipe = self._upright_recipe if turns_upright else self._recipe
        if not handover.may_defer():
            views = [torch.empty(shape, dtype=dtype, device=_CPU) for shape, dtype in self._outputs]
            recipe.render(file, name, seed, [view.data_ptr() for view in views])
            return views
        if was_decoded:
            handover.warn(_WAS_DECODED)
        # Damage that only the GPU finds would be found too late to give the file to Pillow.
        verifies = self._verifies or pillow_reads_truncated_files()
        planned = recipe.plan(file, name, seed, was_decoded, verifies)
        if not name and handover.current is not None:
            handover.current.name_after_sample(planned)
        return [
            Handle([(planned, view)], shape, dtype)
            for view, (shape, dtype) in enumerate(self._outputs)
        ]

    @cached_property
    def _upright_recipe(self) -> _core.DeferredRecipe:
        return self._build(True)

    def _build(self, turns_upright: bool) -> _core.DeferredRecipe:
        return _core.DeferredRecipe(self._native_views(), turns_upright)

    def _native_views(self) -> list[_core.Transform]:
        # No view becomes a field, so two may have one name.
        return [
            dataclasses.replace(view, field=f"view {number}")._native()
            for number, view in enumerate(self._views)
        ]
