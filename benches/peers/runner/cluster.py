"""A throwaway Kafka cluster from scripts/kafka, and its topics."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import REPOSITORY, SetupError, wire
from .workloads import Route

# The routes that one cluster serves. TLS brings an authorizer, which the plain workloads should not pay for.
LAYOUTS = (
    (Route.PLAIN,),
    (Route.TLS, Route.DELAYED),
    (Route.REPLICATED,),
    (Route.REPLICATED_TLS,),
    (Route.RESTARTING,),
)
ROUND_TRIP_MS = 20
# Ports of the first broker, counted from the controller's. The proxy leads to the hidden one.
PLAIN_PORT, TLS_PORT, HIDDEN_PORT, PROXY_PORT = 1, 11, 61, 71
PATIENCE_SECONDS = 120
TMPFS = Path("/dev/shm")
# A deleted topic frees its memory soon, and the chores that scripts/kafka hurries for tests do not run.
SETTINGS = (
    "log.segment.delete.delay.ms=50",
    "log.retention.check.interval.ms=3600000",
    "log.cleaner.backoff.ms=3600000",
    # This is Kafka's default. The short one of scripts/kafka could end a session during a restart.
    "group.consumer.session.timeout.ms=45000",
)


def kafka_script(*words: str, **variables: str) -> str:
    script = REPOSITORY / "scripts" / "kafka"
    done = subprocess.run(
        [script, *words], env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout.strip()


def _wait_until(is_done: Callable[[], bool], what: str, seconds: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise SetupError(f"gave up waiting for {what}")
        time.sleep(0.02)


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int


@dataclass
class Cluster:
    folder: Path
    port: int
    brokers: int
    # What each call of scripts/kafka needs.
    variables: dict[str, str]
    topics_made: int = 0
    groups_made: int = 0

    @property
    def broker_ports(self) -> range:
        return range(self.port + PLAIN_PORT, self.port + PLAIN_PORT + self.brokers)

    def bootstrap(self, route: Route) -> str:
        first = TLS_PORT if route.has_tls else PROXY_PORT if route == Route.DELAYED else PLAIN_PORT
        return ",".join(f"127.0.0.1:{self.port + first + number}" for number in range(self.brokers))

    def environment(self, route: Route) -> dict[str, str]:
        return {"TLS_CA": str(self.folder / "run/tls/ca.pem")} if route.has_tls else {}

    def restart_each_broker(self) -> None:
        """Stops each cleanly and starts it again. The next one waits until all replicas are in sync."""
        for broker, port in enumerate(self.broker_ports, 1):
            for verb in ("stop", "start"):
                kafka_script(verb, str(broker), **self.variables)
            self._wait_for_replicas(port)

    def _wait_for_replicas(self, port: int) -> None:
        _wait_until(lambda: set(wire.in_sync_counts(port)) == {self.brokers}, "all replicas to be in sync")

    def create_topic(self, partitions: int) -> Topic:
        """Returns once every partition has a leader."""
        self.topics_made += 1
        topic = Topic(f"bench-{self.topics_made:04}", partitions)
        wire.create_topic(self.broker_ports[0], topic.name, partitions, self.brokers)
        self.records_in(topic)
        return topic

    @contextmanager
    def topic(self, partitions: int) -> Iterator[Topic]:
        """A topic for one run. After an error it is left to go with the cluster."""
        topic = self.create_topic(partitions)
        yield topic
        self.delete_topic(topic)

    def create_share_group(self) -> str:
        """Returns the id of a group that will read its topics from their starts."""
        self.groups_made += 1
        group = f"share-{self.groups_made:04}"
        wire.set_group_config(self.broker_ports[0], group, "share.auto.offset.reset", "earliest")
        return group

    def delete_topic(self, topic: Topic) -> None:
        """Returns once the files are gone, so that the next run does not share the machine with that."""
        wire.delete_topic(self.broker_ports[0], topic.name)
        _wait_until(lambda: not any(self.folder.glob(f"run/data-*/{topic.name}-*")), f"{topic.name} to go")

    def records_in(self, topic: Topic, is_committed: bool = False) -> int:
        ends: dict[int, int] = {}

        def all_answered() -> bool:
            for port in self.broker_ports:
                ends.update(wire.end_offsets(port, topic.name, topic.partitions, is_committed))
            return len(ends) == topic.partitions

        _wait_until(all_answered, f"the leaders of {topic.name}")
        return sum(ends.values())

    def wait_for_markers(self, topic: Topic) -> None:
        """A transaction's records can be read only a moment after its commit has returned."""
        _wait_until(
            lambda: self.records_in(topic, is_committed=True) == self.records_in(topic),
            f"the transactions in {topic.name} to end",
        )

    def bytes_in(self, topic: Topic) -> int:
        """Of one replica."""
        return sum(log.stat().st_size for log in self.folder.glob(f"run/data-1/{topic.name}-*/*.log"))


def _network_settings(port: int) -> tuple[str, ...]:
    direct = f"PLAINTEXT://127.0.0.1:{port + PLAIN_PORT},SSL://127.0.0.1:{port + TLS_PORT}"
    return (
        f"listeners={direct},DELAYED://127.0.0.1:{port + HIDDEN_PORT}",
        f"advertised.listeners={direct},DELAYED://127.0.0.1:{port + PROXY_PORT}",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,DELAYED:PLAINTEXT",
    )


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def _require_free(port: int) -> None:
    # The brokers of the last cluster keep their ports for a moment after they are killed.
    _wait_until(lambda: _is_free(port), f"port {port} to be free; --port chooses others", seconds=15)


@contextmanager
def _proxy(program: Path, port: int) -> Iterator[None]:
    command = [str(word) for word in (program, port + PROXY_PORT, port + HIDDEN_PORT, ROUND_TRIP_MS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            if not (process.stdout and process.stdout.readline()):
                raise SetupError("the proxy did not start")
            yield
        finally:
            process.kill()


@contextmanager
def running(layout: Collection[Route], port: int, proxy: Path) -> Iterator[Cluster]:
    """Starts a cluster with one of `LAYOUTS`. Its log is in memory, because write-back doubles the noise."""
    brokers, has_proxy = max(route.brokers for route in layout), Route.DELAYED in layout
    for offset in (*range(brokers + 1), *range(TLS_PORT, TLS_PORT + brokers), HIDDEN_PORT, PROXY_PORT):
        _require_free(port + offset)
    with ExitStack() as stack:
        parent = TMPFS if os.access(TMPFS, os.W_OK) else None
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ottla-peers-", dir=parent))
        variables = {
            "KAFKA_DIR": folder,
            "KAFKA_PORT": str(port),
            "KAFKA_BROKERS": str(brokers),
            "KAFKA_SECURE": "1" if any(route.has_tls for route in layout) else "",
            "KAFKA_SETTINGS": "\n".join(SETTINGS + (_network_settings(port) if has_proxy else ())),
        }
        if Route.RESTARTING in layout:
            # The optimizing compiler of a broker that has just started would starve the clients.
            variables["KAFKA_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=1"
        stack.callback(kafka_script, "down", **variables)
        kafka_script("up", **variables)
        if has_proxy:
            stack.enter_context(_proxy(proxy, port))
        yield Cluster(Path(folder), port, brokers, variables)
