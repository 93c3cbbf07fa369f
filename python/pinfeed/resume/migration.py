"""States of versions 1 and 2: their form today, and the digests and seeds that they rely on."""

from __future__ import annotations

import operator
import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch

from pinfeed.resume.generators import from_texts, to_texts
from pinfeed.resume.place import Place
from pinfeed.resume.seeding import derive
from pinfeed.vision.handle import Handle


def to_version_3(state: dict[str, Any]) -> dict[str, Any]:
    old, setup = state["progress"], state["setup"] | {"rank": state["rank"]}
    if state["version"] == 1:
        old |= {"dataset": None, "workers": [], "upcoming_draws": []}
    samplers = old["samplers"]
    if "inner sampler" in samplers:
        samplers |= {
            "wrapper": samplers.get("sampler", {}),
            "sampler": samplers.pop("inner sampler"),
        }
    opening, first = (_renamed(old["draws"].get(step, {})) for step in ("opening", "first"))
    events = _events({0: opening, 1: first})
    is_stream = setup["kind"] == "iterable"
    streams = [_place(each, state["version"]) for each in old["streams"]]
    if is_stream and setup.get("num_workers") == 0 and old["is_under_way"]:
        upcoming = dict(enumerate(old["upcoming_draws"], old["batches"] + 1))
        own = _events({0: _after_base_seed(opening, old), 1: first})
        streams[0]["events"] = own + streams[0]["events"] + _events(upcoming)
    progress = old | {
        "samples": old["position"],
        "has_old_checksum": True,
        "has_old_seeds": True,
        "draws": {"events": events, "steps": old["batches"] + 1},
        "streams": streams,
        "left_at": -1,
        "torch_seed": -1,
        "first_states": None,
        "order": None,
        "salts": None,
    }
    return {"progress": progress, "setup": setup, "generators": _renamed(state["generators"])}


def _renamed(generators: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix("inner "): text for name, text in generators.items()}


def _events(steps: Mapping[int, Mapping[str, str] | None]) -> list[list[Any]]:
    return [[step, *pair] for step, texts in steps.items() for pair in (texts or {}).items()]


def _after_base_seed(opening: Mapping[str, str], old: Mapping[str, Any]) -> Mapping[str, str]:
    if "torch" not in opening or "loader" in opening or not old["draws_seed"]:
        return opening
    generator = torch.Generator("cpu")
    generator.set_state(
        torch.frombuffer(bytearray(from_texts(opening)["torch"]), dtype=torch.uint8)
    )
    torch.empty((), dtype=torch.int64, device="cpu").random_(generator=generator)
    return {**opening, **to_texts({"torch": generator.get_state().numpy().tobytes()})}


def _place(old: dict[str, Any], version: int) -> dict[str, Any]:
    batches, has_ended, state = old["batches"], old["has_ended"], old["state"]
    if version == 1:
        state = state and {"dataset": state}
        is_origin = old["state_batches"] == 0 and not has_ended
        old |= {"origin": state if is_origin else None, "first_digest": None, "last_steps": []}
        state = None if is_origin else state
    steps = dict(enumerate(old["last_steps"], batches - len(old["last_steps"])))
    digests = {0: old["first_digest"]} | {number: step["digest"] for number, step in steps.items()}
    states = {old["state_batches"]: state}
    if steps and not has_ended:
        # A sampled digest that is the same for two batches cannot vouch for a jump.
        is_blind = len(set(digests.values())) < len(digests)
        states = {} if is_blind else {min(steps): steps[min(steps)]["state"]}
    anchor: dict[str, Any] = {"samples": 0, "digest": 0, "generators": {}}
    return Place(batches, has_ended=has_ended, digested_from=batches).to_dict() | {
        "origin": old["origin"],
        "anchors": [anchor | {"batches": n, "snapshot": own} for n, own in states.items() if own],
        "events": _events({number + 1: step["generators"] for number, step in steps.items()}),
        "sampled_digests": [pair for pair in digests.items() if pair[1] is not None],
    }


def first_key(key: Any) -> int | str | None:
    if isinstance(key, str):
        return str(key)
    try:
        return operator.index(key)
    except TypeError:
        return first_key(key[0]) if isinstance(key, list | tuple) and key else None


def old_batch_seed(base_seed: int, epoch: int, number: int, keys: object) -> bytes:
    return derive(base_seed, epoch, number, first_key(keys))


def add_to_old_checksum(checksum: int, keys: object) -> int:
    return zlib.crc32(repr(first_key(keys)).encode(), checksum)


def sampled_digest(batch: object) -> int:
    return zlib.crc32(b"".join(_pieces(batch, depth=6)))


def _pieces(value: Any, depth: int) -> Iterator[bytes]:
    if type(value) is Handle:
        value = value._release_marks()
    if isinstance(value, torch.Tensor) and _is_readable(value):
        try:
            value = value.numpy(force=True)
        except TypeError:
            value = _spread(value.detach().reshape(-1)).contiguous().view(torch.uint8).numpy()
    if isinstance(value, np.ndarray | np.generic):
        numbers = _spread(value.flat)
        yield repr(value.shape).encode()
        if not numbers.dtype.hasobject:
            yield numbers.tobytes()
            return
        value = numbers.tolist()
    if isinstance(value, str | bytes | bytearray):
        yield _spread(value).encode(errors="replace") if isinstance(value, str) else _spread(value)
    elif isinstance(value, int | float):
        yield repr(value).encode()
    elif depth > 0:
        if not isinstance(value, list | tuple):
            fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
            parts = [fields[key] for key in sorted(islice(fields, 512), key=str)]
        else:
            parts = list(value[:: len(value) // 16 + 1])
        for part in parts:
            yield from _pieces(part, depth - 1)


def _spread(items: Any) -> Any:
    return items[:: len(items) // 512 | 1]


def _is_readable(tensor: torch.Tensor) -> bool:
    is_plain = type(tensor) is torch.Tensor or type(tensor).__module__.startswith("torchvision.")
    is_special = not is_plain or tensor.is_nested or tensor.is_quantized
    return not is_special and tensor.is_cpu and tensor.layout is torch.strided
