"""What happens in a round. It follows from the seed and the round's number alone."""

import random
from dataclasses import dataclass

RECIPES = ("train", "randaugment", "timm", "dino")
REMOTE_SOURCES = ("shards over HTTP", "files over HTTP")
PYTHON_SOURCES = ("defer", "offload")
SOURCES = ("folder", *PYTHON_SOURCES, *REMOTE_SOURCES)
SERVER_FAULTS = ("status 503", "reset", "short body", "stall")


@dataclass(frozen=True)
class Leg:
    """The life of one loader, which resumes from the state of the one before."""

    world_size: int
    rank: int
    workers: int
    # What happens before each batch: "kill", "stop", "exit" (from the epoch) or nothing.
    events: tuple[str, ...]
    # Otherwise the loader is only dropped.
    is_closed: bool


@dataclass(frozen=True)
class Plan:
    seed: int
    recipe: str
    source: str
    dtype: str
    batch_size: int
    shuffles_blocks: bool
    has_persistent_workers: bool
    # The memory cache's size, as a multiple of the photos'.
    cache_share: float
    # The share of the photos for which the disk cache's disk has room. None is ample.
    disk_share: float | None
    # By the number of the request.
    server_faults: dict[int, str]
    # With none, a server's failure is an error, after which the batch is asked for again.
    retries: int
    legs: tuple[Leg, ...]


def plan_of(seed: int, number: int) -> Plan:
    draw = random.Random(f"{seed} {number}")
    # Any 20 rounds in a row have each recipe with each source.
    source = SOURCES[number % len(SOURCES)]
    is_remote, is_python = source in REMOTE_SOURCES, source in PYTHON_SOURCES
    failing = draw.sample(range(12), draw.randint(0, 3)) if is_remote else []
    return Plan(
        seed=draw.getrandbits(32),
        recipe=RECIPES[number // len(SOURCES) % len(RECIPES)],
        source=source,
        dtype=draw.choice(("float32", "bfloat16")),
        # Python's workers may be forked anew for each epoch, which takes most of a round's time.
        batch_size=draw.choice((2, 3) if is_python else (4, 5, 8)),
        shuffles_blocks=is_remote and draw.random() < 0.5,
        has_persistent_workers=is_python and draw.random() < 0.5,
        cache_share=0 if is_python else draw.choice((0, 0.4, 2)),
        disk_share=draw.uniform(0.05, 0.4) if is_remote and draw.random() < 0.4 else None,
        server_faults={request: draw.choice(SERVER_FAULTS) for request in sorted(failing)},
        retries=draw.choice((0, 8)),
        legs=_legs(draw),
    )


def _legs(draw: random.Random) -> tuple[Leg, ...]:
    count = draw.choices((1, 2, 3), (13, 6, 1))[0]
    legs = []
    for _ in range(count):
        world_size = draw.choice((1, 1, 2, 3, 4))
        events = [""] * (draw.randint(8, 14) // count + 1)
        # Few enough that the loader does not give a sample up, which it does at the eighth kill.
        for event in draw.choices(("kill", "stop", "exit"), (3, 2, 1), k=draw.randint(1, 3)):
            events[draw.randrange(event == "exit", len(events))] = event
        rank, workers = draw.randrange(world_size), draw.choice((1, 2, 2))
        legs.append(Leg(world_size, rank, workers, tuple(events), draw.random() < 0.5))
    return tuple(legs)
