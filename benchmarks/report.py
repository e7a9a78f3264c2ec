"""The tables and charts of a run."""

import dataclasses
import statistics

from matplotlib.figure import Figure

OURS = "mercer"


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


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def draw_scaling(rows, path):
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


def draw_sweep(rows, path):
    axes = Figure(figsize=(7.5, 3.6), layout="constrained").subplots()
    groups = list(dict.fromkeys(row.cell[0] for row in rows))
    for place, size in enumerate(sorted({row.cell[1] for row in rows})):
        own = [row for row in rows if row.cell[1] == size]
        heights = [groups.index(row.cell[0]) + (place - 1) / 5 for row in own]
        axes.semilogx([row.ratio for row in own], heights, ".", alpha=0.7, label=f"n = {size:,}")
    axes.axvline(1, color="gray", linewidth=1)
    axes.set_yticks(range(len(groups)), groups)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlabel="the peer's time over ours", ylim=(len(groups) - 0.5, -0.5))
    axes.figure.legend(loc="outside upper center", ncols=3)
    axes.figure.savefig(path, dpi=100)


def draw(rows, path):
    swept = [row for row in rows.values() if row.cell and row.ratio]
    if swept:
        draw_sweep(swept, path)
    else:
        draw_scaling(rows.values(), path)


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


def write_tables(write, rows):
    write("| Work | mercer | Peak MB | Peers | Ratio to the fastest | Goal | Notes |")
    write("|---|---|---|---|---|---|---|")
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
