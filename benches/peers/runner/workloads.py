"""What is measured, and for which clients."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

from . import clients
from .clients import BARE, DROP_INS, OTTLA, RDKAFKA, RDKAFKA_ASYNC, Client
from .corpus import DOCUMENT_BYTES


class Route(Enum):
    """What lies between a client and the log."""

    PLAIN = auto()
    TLS = auto()
    DELAYED = auto()
    REPLICATED = auto()
    REPLICATED_TLS = auto()
    RESTARTING = auto()

    @property
    def has_tls(self) -> bool:
        return self in (Route.TLS, Route.REPLICATED_TLS)

    @property
    def brokers(self) -> int:
        return 3 if self in (Route.REPLICATED, Route.REPLICATED_TLS, Route.RESTARTING) else 1


@dataclass(frozen=True)
class Workload:
    name: str
    mode: Literal["produce", "consume", "share", "latency", "steady", "idle", "transform", "restart"]
    # Records, or seconds for `idle` and `restart`. It is the same for every client.
    count: int
    clients: tuple[Client, ...]
    value_bytes: int = 100
    codec: str = "none"
    partitions: int = 12
    route: Route = Route.PLAIN
    linger_ms: int = 0
    # Records a second, for `steady`.
    rate: int = 10_000
    # Whole JSON documents with three headers, on the multi-thread runtime.
    is_service: bool = False
    # On top of the driver's own tuning.
    rdkafka_settings: str = ""

    @property
    def reads_filled_topic(self) -> bool:
        return self.mode in ("consume", "share", "transform")

    @property
    def environment(self) -> dict[str, str]:
        return {
            "PARTITIONS": str(self.partitions),
            "RATE": str(self.rate),
            "RDKAFKA_SETTINGS": self.rdkafka_settings,
        } | ({"HEADERS": "1", "RUNTIME": "multi"} if self.is_service else {})

    def arguments(self, bootstrap: str, topic: str) -> list[str]:
        more = {"produce": [str(self.value_bytes), self.codec], "steady": [str(self.linger_ms)]}
        return [self.mode, bootstrap, topic, str(self.count), *more.get(self.mode, [])]


# rdkafka's async API is its slower one, so it runs only where a target names it.
REAL = (OTTLA, *(peer for peer in clients.PEERS if peer != RDKAFKA_ASYNC))
ALL = (*REAL, BARE)
PAIR = (OTTLA, RDKAFKA)
FOUR = (OTTLA, *clients.MAIN_PEERS)
PRODUCERS = (
    clients.OTTLA_CUSTOM,
    clients.OTTLA_TASKS,
    clients.OTTLA_SINGLE,
    clients.OTTLA_MANY,
    *ALL,
    clients.BARNABAS_MANY,
    RDKAFKA_ASYNC,
    *DROP_INS,
)
CONSUMERS = (clients.OTTLA_SINGLE, clients.OTTLA_RUN, *ALL, RDKAFKA_ASYNC, *DROP_INS)

PRODUCE = Workload("produce-100", "produce", 2_000_000, PRODUCERS)
CONSUME = Workload("consume-100", "consume", 3_000_000, CONSUMERS)
SHARE = Workload(
    "share-100", "share", 2_000_000, (clients.OTTLA_SINGLE, clients.OTTLA_RUN, OTTLA, *clients.SHARE_PEERS)
)
LATENCY = Workload("latency", "latency", 4000, (*ALL, RDKAFKA_ASYNC))

_STEADY = Workload("steady-0ms", "steady", 20_000, (clients.OTTLA_MULTI, *FOUR, BARE))
STEADY = (
    _STEADY,
    replace(_STEADY, name="steady-5ms", linger_ms=5),
    replace(_STEADY, name="steady-slow", count=500, rate=100),
)
_SERVICE = Workload(
    "produce-service",
    "produce",
    100_000,
    FOUR,
    DOCUMENT_BYTES,
    "zstd",
    route=Route.REPLICATED_TLS,
    is_service=True,
)
SERVICE = (
    _SERVICE,
    replace(
        _SERVICE, name="consume-service", mode="consume", count=300_000, clients=(clients.OTTLA_RUN, *FOUR)
    ),
)
EXACTLY_ONCE = Workload("exactly-once", "transform", 1_000_000, FOUR)
# Its count only limits how long a driver waits for the restarts to end.
RESTART = Workload("rolling-restart", "restart", 300, FOUR, partitions=6, route=Route.RESTARTING)

# Where a request takes long, rdkafka is faster with larger ones.
LARGE_BATCHES = "linger.ms=50 queue.buffering.max.messages=1000000"
LARGE_FETCHES = (
    "max.partition.fetch.bytes=4194304 queued.min.messages=1000000 queued.max.messages.kbytes=262144"
)

THROUGHPUT = (
    Workload("produce-10", "produce", 2_500_000, ALL, value_bytes=10),
    PRODUCE,
    Workload("produce-1000", "produce", 400_000, ALL, value_bytes=1000),
    Workload("produce-100-lz4", "produce", 1_000_000, REAL, codec="lz4"),
    Workload("produce-100-zstd", "produce", 800_000, REAL, codec="zstd"),
    CONSUME,
    Workload("consume-1000", "consume", 800_000, ALL, value_bytes=1000),
    Workload("consume-100-lz4", "consume", 3_000_000, REAL, codec="lz4"),
)

WORKLOADS = (
    *THROUGHPUT,
    SHARE,
    LATENCY,
    replace(PRODUCE, name="produce-1200-partitions", clients=(OTTLA,), partitions=1200),
    replace(CONSUME, name="consume-1200-partitions", clients=(OTTLA,), partitions=1200),
    replace(PRODUCE, name="produce-tenfold", clients=(OTTLA,), count=10 * PRODUCE.count),
    replace(CONSUME, name="consume-tenfold", clients=(OTTLA,), count=10 * CONSUME.count),
    *STEADY,
    EXACTLY_ONCE,
    Workload("idle", "idle", 5, (OTTLA,), partitions=1200),
    Workload("produce-tls", "produce", 1_500_000, PAIR, route=Route.TLS),
    Workload("consume-tls", "consume", 3_000_000, PAIR, route=Route.TLS),
    Workload(
        "produce-delayed", "produce", 1_500_000, PAIR, route=Route.DELAYED, rdkafka_settings=LARGE_BATCHES
    ),
    Workload(
        "consume-delayed", "consume", 3_000_000, PAIR, route=Route.DELAYED, rdkafka_settings=LARGE_FETCHES
    ),
    Workload("produce-replicated", "produce", 1_000_000, PAIR, route=Route.REPLICATED),
    Workload("consume-replicated", "consume", 3_000_000, PAIR, route=Route.REPLICATED),
    *SERVICE,
    RESTART,
)
