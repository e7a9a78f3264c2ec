"""The harness: times each contender of a row in one run, and prints the table of ratios."""

import copy
import dataclasses
import gc
import re
import statistics
import time
from pathlib import Path

import pytest
from datasets import Datasets

OURS = "mercer"
# Idle BLAS workers of the last contender spin for about 0.1 s.
PAUSE_SECONDS = 0.3


@dataclasses.dataclass
class Row:
    goal: str = ""
    seconds: dict = dataclasses.field(default_factory=dict)
    peak_bytes: dict = dataclasses.field(default_factory=dict)
    notes: list = dataclasses.field(default_factory=list)
    n_rows: int = 0  # set for the points of the plot
    cell: tuple = ()  # the row and column of the summary that it counts in

    @property
    def ratio(self):
        peers = [seconds for name, seconds in self.seconds.items() if name != OURS]
        return min(peers) / self.seconds[OURS] if peers and OURS in self.seconds else None


ROWS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="folder of data sets; see docs/performance.md")
    parser.addoption("--plot", type=Path, help="where to draw time against the number of rows")


@pytest.fixture(scope="session")
def datasets(request):
    return Datasets(request.config.getoption("--data"))


def resident_bytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024


class Measure:
    def __init__(self, benchmark, contender, rows):
        self.benchmark, self.contender, self.rows = benchmark, contender, rows

    def __call__(self, title, function, goal="", rounds=3, iterations=1, scale=1):
        """Return the function's result. `scale` extrapolates a time taken on a sample."""
        self.row = self.rows.setdefault(title, Row(goal))
        # The fixture is for one measurement, and a test may take several.
        benchmark = copy.copy(self.benchmark)
        benchmark.group, self.benchmark.skipped = title, True
        gc.collect()
        time.sleep(PAUSE_SECONDS)
        Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
        before = resident_bytes("VmRSS")
        results = []

        def call():
            results.append(function())

        if iterations == 1:  # frees the last result outside the timed part
            benchmark.pedantic(call, setup=results.clear, rounds=rounds)
        else:
            results.append(benchmark.pedantic(function, rounds=rounds, iterations=iterations))
        self.row.seconds[self.contender] = benchmark.stats["min"] * scale
        self.row.peak_bytes[self.contender] = resident_bytes("VmHWM") - before
        return results[-1]

    def plot(self, n_rows):
        self.row.n_rows = n_rows

    def summarize(self, group, n_rows):
        self.row.cell = group, n_rows

    def note(self, text):
        self.row.notes.append(f"{self.contender}: {text}")


@pytest.fixture
def measure(benchmark, contender, request):
    """Times one contender. Tests take `contender` as a parameter, and check the result."""
    return Measure(benchmark, contender, request.config.stash.setdefault(ROWS, {}))


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def draw_scaling(rows, path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
    points = sorted((row for row in rows if row.n_rows), key=lambda row: row.n_rows)
    for name in dict.fromkeys(name for row in points for name in row.seconds):
        own = [(row.n_rows, row.seconds[name]) for row in points if name in row.seconds]
        axes.loglog(*zip(*own, strict=True), "o-", label=name)
    axes.set_xticks([row.n_rows for row in points], [f"{row.n_rows:,}" for row in points])
    axes.set_xticks([], minor=True)
    axes.set(xlabel="training rows", ylabel="seconds", title="Exact kernel ridge on diamonds")
    axes.legend()
    axes.figure.savefig(path, dpi=100)


def write_summary(write, rows):
    """Geometric means of the ratios, by group and size."""

    def mean(chosen):
        ratios = [row.ratio for row in chosen]
        return f"{statistics.geometric_mean(ratios):.1f}x ({len(ratios)})" if ratios else ""

    sizes = sorted({row.cell[1] for row in rows})
    groups = {
        group: [row for row in rows if row.cell[0] == group] for group, _ in (r.cell for r in rows)
    }
    write(f"\n| Work | {' | '.join(f'n = {n:,}' for n in sizes)} | All |")
    write("|---" * (len(sizes) + 2) + "|")
    for group, own in (groups | {"All": rows}).items():
        cells = [mean(row for row in own if row.cell[1] == n) for n in sizes]
        write(f"| {group} | {' | '.join(cells)} | {mean(own)} |")


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--plot"):
        draw_scaling(config.stash[ROWS].values(), config.getoption("--plot"))
    write = terminalreporter.write_line
    write("| Work | mercer | Peak MB | Peers | Ratio to the fastest | Goal | Notes |")
    write("|---|---|---|---|---|---|---|")
    rows = config.stash.get(ROWS, {})
    summarized = [row for row in rows.values() if row.cell and row.ratio]
    for title, row in sorted(rows.items(), key=lambda item: (item[1].cell and item[1].ratio) or 0):
        ours = row.seconds.get(OURS)
        peers = {name: seconds for name, seconds in row.seconds.items() if name != OURS}
        cells = [
            title,
            duration(ours) if ours else "",
            f"{row.peak_bytes[OURS] / 1e6:.0f}" if ours else "",
            ", ".join(f"{name} {duration(peers[name])}" for name in sorted(peers, key=peers.get)),
            f"{row.ratio:.2f}x" if row.ratio else "",
            row.goal,
            "; ".join(row.notes),
        ]
        write(f"| {' | '.join(cells)} |")
    if summarized:
        write_summary(write, summarized)
