"""The raw runs, their medians, and the file that keeps them."""

import json
import os
import platform
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import SetupError
from .clients import Client


@dataclass(frozen=True)
class Run:
    """Only one of the fields is set."""

    figures: dict[str, float] = field(default_factory=dict)
    crash: str = ""
    failed_check: str = ""

    def __str__(self) -> str:
        if self.failed_check:
            return f"FAILED ITS CHECK: {self.failed_check}"
        if self.crash:
            return f"FAILED: {self.crash}"
        return " ".join(f"{name}={round(value, 3):g}" for name, value in self.figures.items())


@dataclass
class Series:
    """The runs of one client in one workload."""

    workload: str
    client: str
    # When the command that measured them started.
    started: str
    runs: list[Run] = field(default_factory=list)
    processor: str = "an unknown processor"


def _processor() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


class Results:
    def __init__(self) -> None:
        self.series: dict[tuple[str, str], Series] = {}

    @classmethod
    def load(cls, path: Path) -> "Results":
        results = cls()
        try:
            for saved in json.loads(path.read_text()):
                series = Series(**saved | {"runs": [Run(**run) for run in saved["runs"]]})
                results.series[series.workload, series.client] = series
        except (ValueError, TypeError, KeyError) as error:
            raise SetupError(f"{path} does not hold results: {error}") from error
        return results

    def save(self, path: Path) -> None:
        draft = path.with_name(f"{path.name}.new")
        draft.write_text(json.dumps([asdict(series) for series in self.series.values()], indent=1))
        draft.replace(path)

    def add(self, workload: str, client: Client, started: str, run: Run) -> None:
        """The first run of a command replaces the series of an earlier one."""
        key = workload, client.name
        if key not in self.series or self.series[key].started != started:
            self.series[key] = Series(*key, started, processor=_processor())
        self.series[key].runs.append(run)

    def runs(self, workload: str, client: Client) -> list[Run]:
        series = self.series.get((workload, client.name))
        return series.runs if series else []

    def median(self, workload: str, client: Client, figure: str) -> float | None:
        values = [run.figures[figure] for run in self.runs(workload, client) if figure in run.figures]
        return statistics.median(values) if values else None
