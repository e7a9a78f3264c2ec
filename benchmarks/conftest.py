"""The harness: times each contender of a row in one run, and prints the table of ratios."""

import copy
import gc
import re
import time
from pathlib import Path

import pytest
from datasets import Datasets
from report import Row, draw, write_tables

# Idle BLAS workers of the last contender spin for about 0.1 s.
PAUSE_SECONDS = 0.3


ROWS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="folder of data sets; see docs/performance.md")
    parser.addoption("--plot", type=Path, help="where to draw the chart of large_n.py or sweep.py")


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


def pytest_terminal_summary(terminalreporter, config):
    rows = config.stash.get(ROWS, {})
    write_tables(terminalreporter.write_line, rows)
    if config.getoption("--plot"):
        draw(rows, config.getoption("--plot"))
