"""The core's data sets and samplers. Each remembers the call that made it, and pickles as that."""

from __future__ import annotations

import copyreg
import multiprocessing.context
import operator
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pinfeed import _core
from pinfeed._arguments import as_list, dtype_name

_Path = str | os.PathLike[str]


class _Dataset(_core.Dataset):
    def __init__(self, made: _core.Dataset, make: Callable[..., Any], *arguments: object) -> None:
        super().__init__(made)
        self._call = make, arguments

    def __reduce__(self) -> Any:
        return self._call


class _Sampler(_core.Sampler):
    def __init__(self, made: _core.Sampler, make: Callable[..., Any], *arguments: object) -> None:
        super().__init__(made)
        self._call = make, arguments

    def __reduce__(self) -> Any:
        return self._call


def open_array(file: _Path) -> _core.Dataset:
    """The rows of a .npy or IDX file, as the field 'data'."""
    return _Dataset(_core.open_array(file), open_array, _absolute(file))


def open_arrays(files: Mapping[str, _Path], as_int64: Iterable[str] = ()) -> _core.Dataset:
    """Row i of each file, as the fields of sample i."""
    names = _one_or_many(as_int64)
    made = _core.open_arrays(dict(files), names)
    paths = {name: _absolute(file) for name, file in files.items()}
    return _Dataset(made, open_arrays, paths, names)


def open_mnist(folder: _Path, split: str = "train") -> _core.Dataset:
    """The fields 'image' and 'label' of MNIST."""
    return _Dataset(_core.open_mnist(folder, split), open_mnist, _absolute(folder), split)


def open_tokens(
    file: _Path,
    window: int = 1024,
    *,
    stride: int = 0,
    targets: bool = False,
    dtype: object = None,
    offset_bytes: int = 0,
) -> _core.Dataset:
    """Windows of a file of tokens, as the int64 field 'tokens'.

    The keywords are those of the C++ :cpp:struct:`~pinfeed::TokenOptions`.
    """
    options: dict[str, Any] = {
        "stride": stride,
        "targets": bool(targets),
        "dtype": None if dtype is None else dtype_name(dtype),
        "offset_bytes": offset_bytes,
    }
    made = _core.open_tokens(file, window, **options)
    return _Dataset(made, _call, open_tokens, (_absolute(file), window), options)


def tar_members(
    pattern: _Path | Iterable[_Path], members: Iterable[str] = (), *, root: _Path = ""
) -> _core.Dataset:
    """The bytes of each sample's members in WebDataset shards.

    It takes one pattern or several, or a file from `pinfeed index`. With such a file, `root` is
    the folder that the shards have been moved to.
    """
    patterns, names = _one_or_many(pattern), _one_or_many(members)
    made = _core.tar_members(patterns, names, root)
    arguments = [_absolute(each) for each in patterns], names
    return _Dataset(made, _call, tar_members, arguments, {"root": root and _absolute(root)})


def subset(dataset: _core.Dataset, indices: Iterable[int]) -> _core.Dataset:
    """The samples at `indices`, in that order. Negative ones count from the end."""
    size = len(dataset)
    numbers = [
        index + size if index < 0 else index for index in map(operator.index, as_list(indices))
    ]
    if numbers and min(numbers) < 0:
        raise IndexError(f"there is no sample {min(numbers) - size} among {size}")
    return _Dataset(_core.subset(dataset, numbers), subset, dataset, numbers)


def concatenate(datasets: Iterable[_core.Dataset]) -> _core.Dataset:
    """One data set after the other. They must number their classes alike."""
    parts = list(datasets)
    return _Dataset(_core.concatenate(parts), concatenate, parts)


def random_split(
    dataset: _core.Dataset, fractions: Iterable[float], seed: int = 0
) -> list[_core.Dataset]:
    """Deals every sample into one of the parts. `fractions` sum to 1, or are the parts' lengths."""
    shares = as_list(fractions)
    if sum(shares) == len(dataset) > 0:
        shares = [length / len(dataset) for length in shares]
    parts = enumerate(_core.random_split(dataset, shares, seed))
    return [_Dataset(part, _part_of_split, dataset, shares, seed, number) for number, part in parts]


def weighted_sampler(
    weights: Iterable[float], count: int = 0, replacement: bool = True
) -> _core.Sampler:
    """Draws `count` samples an epoch (0: one per weight), each in proportion to its weight."""
    arguments = as_list(weights), count, bool(replacement)
    return _Sampler(_core.weighted_sampler(*arguments), weighted_sampler, *arguments)


def bucketed_sampler(lengths: Iterable[int], window_batches: int = 100) -> _core.Sampler:
    """Shuffles so that a batch's lengths are alike."""
    arguments = as_list(lengths), window_batches
    return _Sampler(_core.bucketed_sampler(*arguments), bucketed_sampler, *arguments)


def block_shuffled_sampler(block_samples: int = 16, lanes: int | None = None) -> _core.Sampler:
    """A shuffle for remote data, which is then fetched `block_samples` neighbours at a time.

    With `lanes` left out, each rank gets up to 256, and a resume keeps that number.
    """
    made = _core.block_shuffled_sampler(block_samples, lanes)
    return _Sampler(made, block_shuffled_sampler, block_samples, lanes)


class _Url(str):
    """Keeps its secrets in a copy and in a spawned worker, but not in any other pickle."""

    def __deepcopy__(self, memo: object) -> _Url:
        return self

    def __reduce__(self) -> Any:
        return str, (str(self) if _pickles_for_child() else _core.storable_url(self),)


def _pickles_for_child() -> bool:
    return multiprocessing.context.get_spawning_popen() is not None


def _absolute(path: _Path) -> _Path:
    return _Url(path) if isinstance(path, str) and "://" in path else Path(path).absolute()


def _one_or_many(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | bytes | os.PathLike) else list(value)


def _call(function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    return function(*arguments, **options)


def _part_of_split(
    dataset: _core.Dataset, fractions: list[float], seed: int, number: int
) -> _core.Dataset:
    return random_split(dataset, fractions, seed)[number]


def _pickle_files(files: _core.FileList) -> Any:
    """As its saved index, so that no folder is scanned again."""
    with tempfile.TemporaryDirectory() as folder:
        save = files._save_for_worker if _pickles_for_child() else files.save
        save(index := Path(folder, "index"))
        return _unpickle_files, (index.read_bytes(),)


def _unpickle_files(saved: bytes) -> _core.FileList:
    with tempfile.NamedTemporaryFile() as index:
        index.write(saved)
        index.flush()
        return _core.FileList.load(index.name)


copyreg.pickle(_core.FileList, _pickle_files)
