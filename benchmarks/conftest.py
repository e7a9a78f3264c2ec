"""The harness: times each contender of a row in one run, and prints the table of ratios."""

import copy
import dataclasses
import gc
import re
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


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--plot"):
        draw_scaling(config.stash[ROWS].values(), config.getoption("--plot"))
    write = terminalreporter.write_line
    write("| Work | mercer | Peak MB | Peers | Ratio to the fastest | Goal | Notes |")
    write("|---|---|---|---|---|---|---|")
    for title, row in config.stash.get(ROWS, {}).items():
        ours = row.seconds.get(OURS)
        peers = {name: seconds for name, seconds in row.seconds.items() if name != OURS}
        cells = [
            title,
            duration(ours) if ours else "",
            f"{row.peak_bytes[OURS] / 1e6:.0f}" if ours else "",
            ", ".join(f"{name} {duration(peers[name])}" for name in sorted(peers, key=peers.get)),
            f"{min(peers.values()) / ours:.2f}x" if ours and peers else "",
            row.goal,
            "; ".join(row.notes),
        ]
        write(f"| {' | '.join(cells)} |")
