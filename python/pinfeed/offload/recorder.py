"""The recorder's state in this process, which the faces of all libraries share."""

from __future__ import annotations

import functools
import os
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pinfeed import _core
from pinfeed.offload.sites import user_site

# Whether a face may start new lazy values. Those that exist keep working whatever it says.
is_on = False
# Whether a face should pass a file to open_file(). A stream needs that even while is_on is false.
opens_files = False
is_approximate = False
is_for_gpu = False

_SHOWS_FAILURES = bool(os.environ.get("PINFEED_OFFLOAD_DEBUG"))
# Under "approximate", a batch is recorded no further once this many images in a row have broken.
_FUTILE_IMAGES = 3
_IS_THE_USERS = "_passes_the_recorder"

_Step = TypeVar("_Step")


class Unknown(Exception):
    """A call cannot be recorded."""


@dataclass
class Tally:
    """What has happened since the last one was taken."""

    images: int = 0
    # The samples that broke, or else their images, by "file:line call".
    breaks: Counter[str] = field(default_factory=Counter)


tally = Tally()
_sample_sites: set[str] | None = None
_is_wanted = False
_pauses = 0
_lock = threading.RLock()
# For a stream: a digest of the files that its thread has opened for this batch.
_files_digest: int | None = None
_stream_thread = 0


def _update() -> None:
    global is_on, opens_files
    is_on = _is_wanted and not _pauses
    opens_files = is_on or (_files_digest is not None and not _pauses)


def begin(*, approximate: bool = False, for_gpu: bool = False) -> None:
    global is_approximate, is_for_gpu
    is_approximate, is_for_gpu = approximate, for_gpu
    switch(True)


def switch(on: bool) -> None:
    global _is_wanted
    with _lock:
        _is_wanted = on
        _update()


@contextmanager
def paused() -> Iterator[None]:
    """Nothing becomes lazy inside, and nothing is counted."""
    global _pauses
    with _lock:
        _pauses += 1
        _update()
    try:
        yield
    finally:
        with _lock:
            _pauses -= 1
            _update()


def _leave_worker() -> None:
    global _files_digest, _lock
    _files_digest, _lock = None, threading.RLock()
    switch(False)


# A process that a data set starts has no batch to put images into.
os.register_at_fork(after_in_child=_leave_worker)


def take_tally() -> Tally:
    global tally, _sample_sites
    taken, tally, _sample_sites = tally, Tally(), None
    return taken


def start_files_digest() -> None:
    global _files_digest, _stream_thread
    _files_digest, _stream_thread = 0, threading.get_ident()
    _update()


def files_digest() -> int | None:
    return _files_digest


def note_content(read: Callable[[], bytes]) -> None:
    """Adds an image's bytes to a stream's evidence. Other threads' timing would make that vary."""
    global _files_digest
    if _files_digest is not None and not _pauses and threading.get_ident() == _stream_thread:
        _files_digest = _core.hash_bytes(read(), _files_digest)


def open_file(data: bytes, name: object = "", as_rgb: bool = False) -> _core.LazyPicture | None:
    """None if the library is to decode the file. A palette or alpha needs `as_rgb`."""
    note_content(lambda: data)
    needs_converting = data.startswith(b"\x89PNG") and data[25:26] not in (b"\0", b"\2")
    if not is_on or (needs_converting and not as_rgb):
        return None
    is_path = isinstance(name, str | bytes | os.PathLike)
    picture = _core.LazyPicture.from_file(data, os.fsencode(name) if is_path else b"")  # type: ignore[arg-type]
    if picture is not None:
        note_image()
    return picture


def one_sample_each(steps: Iterable[_Step]) -> Iterator[_Step]:
    """For a loop that makes a sample in each step. A site then counts once for each."""
    global _sample_sites
    for step in steps:
        _sample_sites = set()
        yield step
    _sample_sites = None


def note_image() -> None:
    tally.images += not _pauses


def note_break(call: str, images: int = 1) -> None:
    """For whoever renders a picture before its batch is complete."""
    if _pauses:
        return
    site = f"{user_site()} {call}"
    if _sample_sites is None:
        tally.breaks[site] += images
    elif site not in _sample_sites:
        _sample_sites.add(site)
        tally.breaks[site] += 1
    # Recording changes approximate pixels, so this may depend on nothing but the batch.
    if is_approximate and _FUTILE_IMAGES <= tally.images <= max(tally.breaks.values()):
        switch(False)


def let_pass(error: Exception) -> None:
    """Marks a library's error that the real call would not raise a second time."""
    vars(error)[_IS_THE_USERS] = True


def note_failure(error: Exception) -> None:
    """For what recording has raised. Raises it again unless it is the recorder's own."""
    if _IS_THE_USERS in vars(error):
        raise error
    if _SHOWS_FAILURES and not isinstance(error, Unknown):
        traceback.print_exception(error)


def attempt(record: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """NotImplemented if it raises. The user's `except` must not see an error of ours."""
    try:
        return record(*args, **kwargs)
    except Exception as error:
        note_failure(error)
        return NotImplemented


def hooked(original: Callable[..., Any], record: Callable[..., Any]) -> Callable[..., Any]:
    """Stands for `original`, which it calls if `record` raises or returns NotImplemented."""

    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        # As attempt(), which would cost every call of the library one more.
        try:
            if (result := record(*args, **kwargs)) is not NotImplemented:
                return result
        except Exception as error:
            note_failure(error)
        return original(*args, **kwargs)

    return hook
