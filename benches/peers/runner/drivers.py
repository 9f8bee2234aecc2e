"""Builds the drivers, and runs one."""

import os
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from . import PACKAGE, REPOSITORY
from .clients import Client
from .cluster import kafka_script
from .corpus import corpus, documents
from .workloads import Workload

Figures = dict[str, float]

TIMEOUT_SECONDS = 180
READY_SECONDS = 60
# What a driver reads from its environment. A value left in the caller's shell would change the workload.
DRIVER_VARIABLES = (
    "HEADERS",
    "PARTITIONS",
    "RATE",
    "RDKAFKA_SETTINGS",
    "RUNTIME",
    "SHARE_GROUPS",
    "STYLE",
    "TLS_CA",
)
JAVA_FLAGS = (
    "-Xms512m",
    "-Xmx512m",
    "-XX:+AlwaysPreTouch",
    "-XX:-UseDynamicNumberOfCompilerThreads",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
)


class DriverError(Exception):
    """A driver crashed, hung or printed no figures."""


def jdk_tool(name: str) -> str:
    home = os.environ.get("JAVA_HOME")
    return f"{home}/bin/{name}" if home else name


@dataclass(frozen=True)
class Running:
    """A driver that has been started."""

    process: subprocess.Popen[str]
    errors: IO[str]

    def wait_until_ready(self) -> None:
        """A driver that ends or hangs instead is reported by `finish`."""
        output = self.process.stdout
        if output and select.select([output], [], [], READY_SECONDS)[0]:
            output.readline()
        else:
            self.process.kill()
            print(f"it was not ready after {READY_SECONDS} seconds", file=self.errors, flush=True)

    def discard_gaps(self) -> None:
        if self.process.stdin:
            # `finish` reports a driver that has ended.
            with suppress(BrokenPipeError):
                os.write(self.process.stdin.fileno(), b"\n")

    def finish(self) -> Figures:
        """Closes the driver's input, and waits for its figures."""
        try:
            printed, _ = self.process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise DriverError(str(error)) from error
        if self.process.returncode != 0:
            raise DriverError(f"exit status {self.process.returncode}: {self._last_errors()}")
        try:
            figures = {name: float(value) for name, value in (pair.split("=") for pair in printed.split())}
        except ValueError:
            figures = {}
        if not figures.keys() >= {"wall_s", "cpu_s", "rss_mib", "checksum"}:
            raise DriverError(f"it printed {printed[:300]!r}")
        return figures

    def _last_errors(self) -> str:
        self.errors.seek(0)
        return " ".join(self.errors.read().split())[-300:]


@dataclass(frozen=True)
class Drivers:
    target: Path
    ottla_target: Path

    @property
    def proxy(self) -> Path:
        return self.ottla_target / "release" / "delay-proxy"

    def build(self, names: Collection[str]) -> None:
        """Builds the named drivers. The Rust ones are always needed, to fill topics and to warm up."""

        def call(*command: str | Path, folder: Path = PACKAGE) -> None:
            subprocess.run(command, cwd=folder, stdout=sys.stderr, check=True)

        for feature, target in (("others", self.target), ("ottla", self.ottla_target)):
            call("cargo", "build", "--release", "--features", feature, "--target-dir", target)
        if "drop-in" in names:
            target = self.target / "drop-in"
            call("cargo", "build", "--release", "--target-dir", target, folder=PACKAGE / "drop-in")
        if "franz-go" in names:
            call("go", "build", "-o", self.target / "peer-franz-go", ".", folder=PACKAGE / "go")
        if "java" in names:
            flags = ("--release", "17", "-proc:none", "-cp", kafka_script("classpath"))
            call(jdk_tool("javac"), *flags, "-d", self.target / "java", *(PACKAGE / "java").glob("*.java"))

    def build_baseline(self, revision: str) -> None:
        """Builds ottla's driver as it was at `revision`."""
        source = self.target / "baseline" / "source"
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", revision], cwd=REPOSITORY)
        # The files get the present time, or cargo would take another revision's build for this one's.
        subprocess.run(["tar", "-xm"], input=archive, cwd=source, check=True)
        build = ["cargo", "build", "--release", "--features", "ottla", "--target-dir", str(source.parent)]
        subprocess.run(build, cwd=source / PACKAGE.relative_to(REPOSITORY), stdout=sys.stderr, check=True)

    def write_corpus(self) -> None:
        (self.target / "corpus").write_bytes(corpus())
        (self.target / "documents").write_bytes(documents())

    def environment(self, workload: Workload) -> dict[str, str]:
        source = self.target / ("documents" if workload.is_service else "corpus")
        return workload.environment | {"CORPUS": str(source)}

    def run(self, client: Client, arguments: list[str], environment: Mapping[str, str]) -> Figures:
        with self.start(client, arguments, environment) as driver:
            return driver.finish()

    @contextmanager
    def start(
        self, client: Client, arguments: list[str], environment: Mapping[str, str]
    ) -> Iterator[Running]:
        inherited = {name: value for name, value in os.environ.items() if name not in DRIVER_VARIABLES}
        # A pipe that nobody reads could fill with a client's log, and stop it.
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            try:
                process = subprocess.Popen(
                    [*self._command(client.driver), *arguments],
                    env={**inherited, **environment, **client.environment},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    text=True,
                )
            except OSError as error:
                raise DriverError(str(error)) from error
            with process:
                try:
                    yield Running(process, errors)
                finally:
                    process.kill()

    def _command(self, driver: str) -> list[str]:
        if driver == "java":
            classpath = f"{self.target / 'java'}:{kafka_script('classpath')}"
            return [jdk_tool("java"), *JAVA_FLAGS, "-cp", classpath, "Peer"]
        if driver == "franz-go":
            return [str(self.target / "peer-franz-go")]
        if driver == "drop-in":
            return [str(self.target / "drop-in" / "release" / "peer-drop-in")]
        if driver == "baseline":
            return [str(self.target / "baseline" / "release" / "peer-ottla")]
        return [str((self.ottla_target if driver == "ottla" else self.target) / "release" / f"peer-{driver}")]
