"""The chart of CPU per record, in SVG."""

from .clients import BARE, COMPARED, OTTLA, RDKAFKA_ASYNC, Client
from .results import Results
from .workloads import CONSUME, PRODUCE

PANELS = {"Produce": PRODUCE.name, "Consume": CONSUME.name}
TITLE = "Nanoseconds of CPU per 100-byte record; shorter is better"
PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR = 400, 120, 220
TOP, ROW_HEIGHT, BAR_HEIGHT = 64, 24, 16
# Mid-tones on no background, which can be read on light and on dark pages.
GREY, BLUE = "#787f87", "#2f7fe0"

Bars = list[tuple[float, Client]]


def chart(results: Results) -> str | None:
    """There is none until both workloads have been measured."""
    panels = {title: _bars(results, workload) for title, workload in PANELS.items()}
    if not all(panels.values()):
        return None
    width, height = PANEL_WIDTH * len(panels), TOP + ROW_HEIGHT * max(map(len, panels.values()))
    scale = LONGEST_BAR / max(value for bars in panels.values() for value, _ in bars)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="13" fill="{GREY}">',
        f"<title>{TITLE}</title>",
        f'<text x="{width // 2}" y="18" text-anchor="middle" font-size="15">{TITLE}</text>',
    ]
    for number, (title, bars) in enumerate(panels.items()):
        left = number * PANEL_WIDTH + LABEL_WIDTH
        lines.append(f'<text x="{left}" y="{TOP - 12}" font-weight="bold">{title}</text>')
        for row, (value, client) in enumerate(bars):
            lines.append(_bar(client, value, value * scale, left, TOP + row * ROW_HEIGHT))
    return "\n".join([*lines, "</svg>\n"])


def _bars(results: Results, workload: str) -> Bars:
    shown = (client for client in COMPARED if client != RDKAFKA_ASYNC)
    bars = [(value, client) for client in shown if (value := results.median(workload, client, "cpu_ns"))]
    return sorted(bars, key=lambda bar: bar[0])


def _bar(client: Client, value: float, length: float, left: int, top: int) -> str:
    emphasis = f' fill="{BLUE}" font-weight="bold"' if client == OTTLA else ""
    # The bare loop is the limit, not a client.
    outline = f' fill="none" stroke="{GREY}"' if client == BARE else ""
    baseline = top + BAR_HEIGHT - 3
    return (
        f'<g{emphasis}><text x="{left - 8}" y="{baseline}" text-anchor="end">{client.label}</text>'
        f'<rect x="{left}" y="{top}" width="{length:.1f}" height="{BAR_HEIGHT}"{outline}/>'
        f'<text x="{left + length + 6:.1f}" y="{baseline}">{value:,.0f}</text></g>'
    )
