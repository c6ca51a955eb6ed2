"""Draws the times: each row's as multiples of its floor, and each layer's against its tokens."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

Record = tuple[str, str, str, float]  # mode, workload, contender, microseconds
FLOOR = "floor"
_WIDEST = 3  # a contender that is slower is drawn at the edge


def _best_times(records: Iterable[Record]) -> dict[str, dict[str, dict[str, float]]]:
    """By mode, workload and library. A library's modes count as one, with their best time."""
    best: dict[str, dict[str, dict[str, float]]] = {}
    for mode, workload, contender, time in records:
        times, library = best.setdefault(mode, {}).setdefault(workload, {}), contender.split("/")[0]
        times[library] = min(times.get(library, time), time)
    return best


def _save(figure: Figure, path: Path) -> None:
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "quilt"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw(records: Iterable[Record], title: str, path: Path) -> None:
    """A panel for each mode that has floors."""
    best = _best_times(records)
    panels = {mode: rows for mode, rows in best.items() if all(FLOOR in times for times in rows.values())}
    if not panels:
        return
    names = list(dict.fromkeys(name for rows in panels.values() for name in rows))
    libraries = sorted({key for rows in panels.values() for times in rows.values() for key in times} - {FLOOR, "quilt"})
    figure = Figure(figsize=(2.5 + 2.1 * len(panels), 1.6 + 0.22 * len(names)), layout="constrained")
    marks = {}
    for axes, (mode, rows) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
    ):
        marks[FLOOR] = axes.axvline(1, color="black", linewidth=1)
        for index, library in enumerate(["quilt", *libraries]):
            ran = {names.index(name): times[library] / times[FLOOR] for name, times in rows.items() if library in times}
            ratios, marker = [min(ratio, _WIDEST) for ratio in ran.values()], "oxs^Dv"[index % 6]
            (marks[library],) = axes.plot(
                ratios, list(ran), marker, color=f"C{index}", markersize=5, clip_on=False, in_layout=False
            )
        axes.set(title=mode, xlim=(0.8, _WIDEST), ylim=(len(names), -1), yticks=range(len(names)))
        axes.set_yticklabels(names, parse_math=False)
        axes.grid(axis="y", linewidth=0.3)
    figure.suptitle(title, fontsize=10)
    figure.legend(
        marks.values(),
        marks,
        loc="outside lower center",
        ncols=len(marks),
        title=f"Time over the floor: left is faster, and {_WIDEST} stands for more",
    )
    _save(figure, path)


def draw_by_tokens(records: Iterable[Record], title: str, path: Path) -> None:
    """A panel for each layer. A workload's name is its layer's, an underscore and the number of tokens."""
    layers = _best_times((row.rpartition("_")[0], row.rpartition("_")[2], name, us) for _, row, name, us in records)
    if not layers:
        return
    libraries = list(dict.fromkeys(key for rows in layers.values() for times in rows.values() for key in times))
    figure, marks = Figure(figsize=(12, 0.8 + 2.6 * -(-len(layers) // 4)), layout="constrained"), {}
    for panel, (layer, rows) in enumerate(layers.items()):
        axes = figure.add_subplot(
            -(-len(layers) // 4), 4, panel + 1, title=layer, xlabel="tokens", ylabel="microseconds"
        )
        for index, library in enumerate(libraries):
            if points := [(int(tokens), times[library]) for tokens, times in rows.items() if library in times]:
                style = "k--" if library == FLOOR else f"C{index}.-"
                (marks[library],) = axes.loglog(*zip(*points, strict=True), style, linewidth=1)
    figure.suptitle(title, fontsize=10)
    figure.legend(marks.values(), marks, loc="outside lower center", ncols=len(marks))
    _save(figure, path)
