"""What ottla aims for, and how far a set of results gets."""

from dataclasses import dataclass
from typing import Literal

from . import clients
from .clients import BARE, OTTLA, PEERS, RDKAFKA, RDKAFKA_ASYNC, RUST_PEERS, Client
from .results import Results
from .workloads import LATENCY, THROUGHPUT, WORKLOADS

ENOUGH_ROUNDS = 5
# "The same" can only mean within the noise.
SAME = 1.1
WAYS = ("produce", "consume")


@dataclass(frozen=True)
class Outcome:
    ours: float
    # The figure that ours is divided by, and whose it is. An absolute target has none.
    base: tuple[float, Client] | None
    reached: float
    is_met: bool


@dataclass(frozen=True)
class Target:
    """A limit on a figure, as a share of the best among `against`, or by itself if that is empty."""

    workload: str
    figure: str
    relation: Literal["at most", "at least", "under", "over"]
    limit: float
    against: tuple[Client, ...] = PEERS
    client: Client = OTTLA
    # Where `against` is measured, if in another workload.
    base_workload: str | None = None

    def outcome(self, results: Results) -> Outcome | None:
        ours = results.median(self.workload, self.client, self.figure)
        workload = self.base_workload or self.workload
        bases = [
            (value, peer) for peer in self.against if (value := results.median(workload, peer, self.figure))
        ]
        if ours is None or (self.against and not bases):
            return None
        best = max if self.relation in ("at least", "over") else min
        base = best(bases, key=lambda base: base[0]) if bases else None
        reached = ours / base[0] if base else ours
        is_met = {
            "at most": reached <= self.limit,
            "at least": reached >= self.limit,
            "under": reached < self.limit,
            "over": reached > self.limit,
        }
        return Outcome(ours, base, reached, is_met[self.relation])

    def is_settled(self, results: Results) -> bool:
        """Whether ottla and every peer of the workload have enough good rounds, all from one run."""
        base = next(each for each in WORKLOADS if each.name == (self.base_workload or self.workload))
        keys = [(base.name, peer.name) for peer in self.against if peer in base.clients]
        sides = [results.series.get(key) for key in [(self.workload, self.client.name), *keys]]
        starts = {side.started for side in sides if side}
        rounds = [sum(bool(run.figures) for run in side.runs) if side else 0 for side in sides]
        return len(starts) == 1 and min(rounds) >= ENOUGH_ROUNDS


TARGETS = (
    Target("produce-10", "cpu_ns", "at most", 0.25),
    Target("produce-10", "million_per_s", "at least", 2),
    Target("produce-100", "cpu_ns", "at most", 0.2),
    Target("produce-100", "million_per_s", "at least", 2),
    Target("produce-1000", "cpu_ns", "at most", 0.42),
    Target("produce-100-lz4", "cpu_ns", "at most", 0.45),
    Target("produce-100-lz4", "stored_bytes", "at most", 1.1, (RDKAFKA,)),
    Target("produce-100-zstd", "cpu_ns", "at most", 0.65),
    Target("produce-100-zstd", "stored_bytes", "at most", 1.1, (RDKAFKA,)),
    Target("consume-100", "cpu_ns", "at most", 0.45),
    Target("consume-100", "cpu_ns", "at most", SAME, (BARE,)),
    Target("consume-100-lz4", "cpu_ns", "at most", 0.75),
    Target("consume-1000", "cpu_ns", "at most", 0.9),
    *(
        Target("share-100", "cpu_ns", "at most", 0.5, clients.SHARE_PEERS, client)
        for client in (OTTLA, clients.OTTLA_SINGLE, clients.OTTLA_RUN)
    ),
    *(
        Target(workload, figure, "at most", limit, (original,), client)
        for workload in ("produce-100", "consume-100")
        for client, original in ((clients.DROP_IN, RDKAFKA), (clients.DROP_IN_ASYNC, RDKAFKA_ASYNC))
        for figure, limit in (("cpu_ns", 0.33), ("rss_mib", 1.0))
    ),
    Target("latency", "p50_us", "at most", 1, RUST_PEERS),
    Target("latency", "p99_us", "at most", 1, RUST_PEERS),
    *(Target(workload.name, "rss_mib", "at most", 1, (RDKAFKA,)) for workload in (*THROUGHPUT, LATENCY)),
    Target("produce-100", "cpu_ns", "at most", 0.1, (RDKAFKA_ASYNC,), clients.OTTLA_SINGLE),
    Target("produce-100", "cpu_ns", "at most", 1.1, (OTTLA,), clients.OTTLA_CUSTOM),
    Target("produce-100", "cpu_ns", "at most", 2, (OTTLA,), clients.OTTLA_TASKS),
    Target("produce-100", "cpu_ns", "at most", 1.3, (BARE,), clients.OTTLA_MANY),
    Target("produce-100", "cpu_ns", "under", 1, (clients.BARNABAS_MANY,), clients.OTTLA_MANY),
    Target("consume-100", "cpu_ns", "at most", 1.6, (BARE,), clients.OTTLA_SINGLE),
    Target("consume-100", "cpu_ns", "at most", 2.5, (BARE,), clients.OTTLA_RUN),
    *(
        Target(f"{way}-1200-partitions", "cpu_ns", "at most", 2, (OTTLA,), base_workload=f"{way}-100")
        for way in WAYS
    ),
    *(
        Target(f"{way}-tenfold", figure, "at most", SAME, (OTTLA,), base_workload=f"{way}-100")
        for way in WAYS
        for figure in ("cpu_ns", "rss_mib")
    ),
    *(
        Target(f"{way}-{route}", "million_per_s", "over", 1, (RDKAFKA,))
        for route in ("replicated", "tls", "delayed")
        for way in WAYS
    ),
    *(
        Target(workload, figure, "at most", limit, client=client)
        for workload, client, cpu_limit in (
            ("steady-0ms", OTTLA, 0.25),
            ("steady-5ms", OTTLA, 0.25),
            ("steady-0ms", clients.OTTLA_MULTI, 0.35),
            ("steady-5ms", clients.OTTLA_MULTI, 0.35),
            ("steady-slow", OTTLA, 0.5),
        )
        for figure, limit in (("cpu_ns", cpu_limit), ("p99_us", 1.0))
    ),
    *(Target(f"{way}-service", "cpu_ns", "at most", 0.6) for way in WAYS),
    Target("exactly-once", "cpu_ns", "at most", 0.33),
    Target("exactly-once", "million_per_s", "at least", 2),
    Target("rolling-restart", "gap_ms", "at most", 1),
    Target("idle", "core_percent", "under", 0.5, ()),
)
