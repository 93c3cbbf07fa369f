"""The callback that Lightning adds to every Trainer, through this package's entry point.

Lightning tells a loader neither the epoch nor how many of its batches were trained on, saves only
rank 0's state, and ignores the state in a checkpoint from an epoch's end. The callback supplies all
that. It does nothing, and imports nothing more, until one of our loaders comes to it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

from pinfeed.integrations import trainers


def _leaves(loaders: Any) -> list[Any]:
    if isinstance(loaders, Mapping | list | tuple):
        parts = loaders.values() if isinstance(loaders, Mapping) else loaders
        return [leaf for part in parts for leaf in _leaves(part)]
    return [loaders]


def _raising(error: Exception) -> Iterator[Any]:
    yield from ()
    raise error


class _Hooks:
    package: str
    _trainer: Any = None
    # Of the latest fit: the loop's part of its checkpoint, and each training loader's course.
    _saved_loop: Mapping[str, Any] | None = None
    _courses: Mapping[int, Any] = {}
    _stateful_loaders = 0

    def __reduce__(self) -> Any:
        return _callback_of, (self.package,)

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        self._trainer = trainer
        trainers.callbacks.add(self)
        if stage == "fit":
            self._saved_loop, self._courses = None, {}

    def trains_on(self, loader: object) -> bool:
        return self._number_of(loader) is not None

    def has(self, loader: object) -> bool:
        trainer = self._trainer
        if trainer.state.status != "running":
            return False
        others = trainer.val_dataloaders, trainer.test_dataloaders, trainer.predict_dataloaders
        return self.trains_on(loader) or any(each is loader for each in _leaves(others))

    def iterate(self, loader: Any) -> Iterator[Any] | None:
        trainer = self._trainer
        if not self.has(loader):
            return None
        number = None if trainer.evaluating or trainer.sanity_checking else self._number_of(loader)
        if number is None and trainer.training:
            # A hook looks at another stage's loader, perhaps on one rank alone.
            return None
        try:
            return self._iterate(loader, number)
        except Exception as error:
            # Lightning's teardown would hide an error of iter() behind one of its own.
            return _raising(error)

    def _iterate(self, loader: Any, number: int | None) -> Iterator[Any]:
        from pinfeed.integrations.lightning_course import Course, evaluate

        if number is None:
            return evaluate(self._trainer, loader, import_module(self.package))
        if number not in self._courses:
            course = Course(self._trainer, number, self._saved_loop, import_module(self.package))
            self._courses = {**self._courses, number: course}
        return self._courses[number].iterate(loader)  # type: ignore[no-any-return]

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit":
            self._saved_loop = checkpoint.get("loops", {}).get("fit_loop")
            self._courses = {n: c for n, c in self._courses.items() if c.adopt(self._saved_loop)}

    def on_train_start(self, trainer: Any, module: Any) -> None:
        for course in self._courses.values():
            course.on_train_start()

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        for course in self._courses.values():
            course.on_epoch_end()

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        loop = checkpoint["loops"]["fit_loop"]["state_dict"]
        if self._courses and len(self._courses) == self._stateful_loaders:
            # validate() and test() make the trainer forget its training loaders.
            loop.setdefault("combined_loader", [None] * self._stateful_loaders)
        states = loop.get("combined_loader")
        for number, course in self._courses.items() if states else ():
            if (own := trainers.state_inside(states[number])) is None:
                states[number] = course.save()
            else:
                own.update(course.save())
        if getattr(trainer.fit_loop._data_fetcher, "batches", None):
            for number, entry in enumerate(states or ()):
                if number not in self._courses and (own := trainers.state_inside(entry)):
                    own[trainers.AHEAD] = True

    def _number_of(self, loader: object) -> int | None:
        """Among the loaders whose states a checkpoint lists."""
        if self._trainer.state.status != "running" or self._trainer.state.fn != "fit":
            return None
        loaders = _leaves(self._trainer.train_dataloader)
        stateful = [each for each in loaders if hasattr(each, "load_state_dict")]
        self._stateful_loaders = len(stateful)
        return next((number for number, each in enumerate(stateful) if each is loader), None)


@cache
def _callback_class(package: str) -> Any:
    return type("PinfeedLoaders", (_Hooks, import_module(package).Callback), {"package": package})


def _callback_of(package: str) -> Any:
    return _callback_class(package)()


def callback() -> Any:
    return _callback_of("lightning.pytorch")


def standalone_callback() -> Any:
    return _callback_of("pytorch_lightning")
