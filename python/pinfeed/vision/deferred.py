"""The function that pinfeed.vision.defer returns."""

from __future__ import annotations

import os
from pathlib import PurePath
from typing import Any

import torch

from pinfeed import _core
from pinfeed.vision import handover
from pinfeed.vision.foreign_transform import OR_OFFLOAD, NoNativePath, Translation
from pinfeed.vision.handle import Handle
from pinfeed.vision.image_input import (
    ImageInput,
    before_rgb,
    is_lenient,
    read_input,
    read_refused,
    read_with_pillow,
)
from pinfeed.vision.snapshot import Snapshot
from pinfeed.vision.steps import Step
from pinfeed.vision.transform import Transform

_CPU = torch.device("cpu")
_PATHS = str, PurePath
_SEED_COUNT = 1 << 62
_WAS_DECODED = (
    "defer() was given decoded pixels, so this image was decoded on the CPU, which is far "
    "slower.\n  Give it the file's path or bytes: leave out convert() and WebDataset's decode(), "
    "and cast a Hugging Face column to Image(decode=False)."
)


def _are_steps(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(step, Step) for step in value)


def _as_view(transform: Any, exact: bool, caller: str) -> Translation:
    if isinstance(transform, Step):
        transform = [transform]
    view = Translation(
        Transform(tuple(transform)) if _are_steps(transform) else transform, exact, caller
    )
    if view.transform.record_geometry:
        raise ValueError(f"{caller} gives no geometry, so leave record_geometry out.")
    if view.transform.collate != "pad" or view.transform.size_divisible != 1:
        raise ValueError(
            f"{caller} gives each image at its own size, so leave collate and size_divisible out. "
            "Return a list from your collate_fn, or call pinfeed.vision.pad_batch there."
        )
    return view


class Views:
    """What a transform, or a list of them, does at the moment."""

    def __init__(self, source: Any, exact: bool, caller: str) -> None:
        self.is_list = isinstance(source, list | tuple) and not _are_steps(source)
        try:
            self.each = [
                _as_view(one, exact, caller) for one in (source if self.is_list else [source])
            ]
        except NoNativePath as error:
            hint = "\n  Each item of this list is a view of its own. To chain them, use Compose."
            raise NoNativePath(f"{error}{hint if self.is_list else ''}{OR_OFFLOAD}") from None
        self.snapshot = Snapshot(source)
        self.converts_late = any(view.converts_late for view in self.each)
        transforms = [view.transform for view in self.each]
        natives = [transform._native() for transform in transforms]
        # By whether images are turned upright.
        self.recipes = [
            _core.DeferredRecipe(natives, turns, repr(transforms)) for turns in (False, True)
        ]
        self.outputs = [
            (torch.Size(shape), getattr(torch, transform.dtype))
            for shape, transform in zip(self.recipes[0].shapes(), transforms, strict=True)
        ]
        self.sizes_vary = any(-1 in shape for shape, _ in self.outputs)


class DeferredTransform:
    _name = "defer"

    def __init__(self, source: Any, exact: bool, turns_upright: bool, verifies: bool) -> None:
        self._source, self._exact = source, exact
        self._turns_upright, self._verifies = bool(turns_upright), bool(verifies)
        self._views: Views | None = None
        self._current_views()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_views": None}

    def __repr__(self) -> str:
        return f"{self._name}({self._source!r})"

    def __call__(self, image: Any) -> Any:
        views = self._current_views()
        seed = draw_seed()
        if not views.converts_late and (handles := self._read_into_slot(views, image, seed)):
            return handles if views.is_list else handles[0]
        images, given = self._transform(views, image, seed)
        if views.converts_late and (original := before_rgb(given)) is not None:
            for number, view in enumerate(views.each):
                if view.converts_late:
                    self._check_early_steps(view.is_callable, original)
                    images[number] = view.source(original).as_subclass(torch.Tensor)
        return images if views.is_list else images[0]

    def _current_views(self) -> Views:
        views = self._views
        if views is None or not views.snapshot.is_current():
            views = self._views = Views(self._source, self._exact, f"{self._name}()")
        return views

    def _check_early_steps(self, can_run: bool, image: Any) -> None:
        if not can_run:
            raise ValueError(
                f"{self._name}() cannot run steps on an image of the mode {image.mode} before it "
                "is RGB. Move the conversion to the front of the transform."
            )

    def _read_into_slot(self, views: Views, path: Any, seed: int) -> list[torch.Tensor] | None:
        """The short way for a path. The long way deals with a file that this cannot take."""
        if not isinstance(path, _PATHS) or (slot := handover.own_slot()) is None:
            return None
        recipe, verifies = views.recipes[self._turns_upright], self._verifies or is_lenient()
        try:
            return _handles(views, slot.defer_file(recipe, os.fsencode(path), seed, verifies))
        except _core.SampleError:
            return None

    def _transform(
        self, views: Views, image: Any, seed: int
    ) -> tuple[list[torch.Tensor], ImageInput]:
        """The views, with the input that they were made from."""
        given = read_input(image, self._turns_upright)
        try:
            return self._apply(views, given, seed), given
        except _core.SampleError as error:
            given = read_refused(given, error)
        return self._apply(views, given, seed), given

    def _apply(self, views: Views, given: ImageInput, seed: int) -> list[torch.Tensor]:
        file, name, was_decoded, turns_upright, *_ = given
        recipe = views.recipes[turns_upright]
        if not handover.may_defer():
            if views.sizes_vary:
                image = recipe.defer(file, name, seed, was_decoded, False)
                return [each._make_pixels() for each in _handles(views, image)]
            images = [
                torch.empty(shape, dtype=dtype, device=_CPU) for shape, dtype in views.outputs
            ]
            recipe.render(file, name, seed, [image.data_ptr() for image in images])
            return images
        if was_decoded:
            handover.warn(_WAS_DECODED)
        verifies = self._verifies or is_lenient()
        image = recipe.defer(file, name, seed, was_decoded, verifies)
        if given.is_opened_png:
            image.in_old_states = lambda: recipe.defer(
                read_with_pillow(given).file, name, seed, False, False
            )
        return _handles(views, image)


def draw_seed() -> int:
    return int(torch.randint(_SEED_COUNT, (), device=_CPU))


def _handles(views: Views, image: _core.DeferredImage) -> list[Any]:
    if not views.sizes_vary:
        return [Handle([(image, view)], *output) for view, output in enumerate(views.outputs)]
    return [
        Handle([(image, view)], torch.Size(image.shape(view, 0, 0)), dtype)
        for view, (_, dtype) in enumerate(views.outputs)
    ]
