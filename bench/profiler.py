"""Time every preset on your shapes. Print the fastest as a type to paste, or save it for the library to follow."""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from tqdm import tqdm

import quilt_gemm
from bench import contenders, four_bit, served, timing, workloads
from bench.contenders import Contender
from bench.problem import BLOCK, MODES, Problem
from bench.workloads import Workload
from quilt_gemm._kernels import SQUARES, TYPES, Operand, kernel_for
from quilt_gemm._library import library_of
from quilt_gemm._tuning import HEADER, measured_choices
from quilt_gemm._weights import INT4_BY_128, MXFP4

Measure = Callable[[Problem, list[Contender]], dict[str, float]]

# TunedGemm's arguments after the target.
_TYPES = {
    "blocks": "quilt::Fp8<T>, quilt::Fp8<T>, quilt::Bf16, quilt::QuantType::ABQuantGrouped",
    "rowcol": "quilt::Fp8<T>, quilt::Fp8<T>, quilt::Bf16, quilt::QuantType::RowColQuant",
    "bf16": "quilt::Bf16, quilt::Bf16, quilt::Bf16, quilt::QuantType::NoQuant",
    "int4": "quilt::Fp16, quilt::Int4, quilt::Fp16, quilt::QuantType{{}, {1, 128, quilt::DataType::kFp16}}",
    "mxfp4": "quilt::Bf16, quilt::Fp4, quilt::Bf16, quilt::QuantType::BQuantMx",
}
_LAYERS = {"blocks": "fp8", "bf16": "bf16", "int4": "int4", "mxfp4": "mxfp4"}  # the served layer's weights


def _choice(row: Workload, kind: str, preset: str, description: str) -> str:
    """Return a line of a tuning file. A preset's description starts with its chip."""
    return f"{description.split()[0]} {kind} {len(row.rows)} {row.n} {row.k} {sum(row.rows)} {preset}\n"


def _fitting(problem: Problem, names: list[str]) -> Iterator[Contender]:
    for name in names:
        (contender,) = (
            four_bit.quilt(problem, name)
            if isinstance(problem, four_bit.FourBitProblem)
            else contenders.quilt(problem, name)
        )
        try:
            contender.run()
        except ValueError as refusal:
            if not str(refusal).startswith("preset"):  # other scales may have other presets
                tqdm.write(f"  {name} does not fit: {refusal}")
        else:
            yield contender


def profile(row: Workload, mode: str, measure: Measure, device: str = "cuda") -> tuple[str, str]:
    """Return each preset's time with the winner's type, and the winner as a line of a tuning file."""
    problem = (Problem if mode in MODES else four_bit.FourBitProblem)(row, mode, device)
    presets = quilt_gemm.presets(problem.a.dtype, device, weights=getattr(problem, "packed", None))
    times = measure(problem, [*_fitting(problem, [*presets])])
    lines = [
        f"  {name:<10}{time:10.1f} us  {presets[name]}" for name, time in sorted(times.items(), key=lambda t: t[1])
    ]
    winner = min(times, key=times.__getitem__)
    target = "quilt::" + presets[winner].split()[0].replace("sm_90a", "sm90").capitalize()
    types = _TYPES[mode].replace("<T>", f"<{target}>")
    paste = f'using Gemm = quilt::TunedGemm<{target}, {types}>; using Kernel = Gemm::Kernel<Gemm::IndexOf("{winner}")>;'
    text = "\n".join([row.name, *lines, f'  {paste}  // in Python, preset="{winner}"'])
    return text, _choice(row, mode, winner, presets[winner])


def profile_layer(row: Workload, mode: str, measure: Measure, device: str = "cuda") -> str:
    """Return the line for a layer's first product, which has presets of its own, by timing the layer with each."""
    problem = served.ServedProblem(dataclasses.replace(row, regime=_LAYERS[mode]), mode, device)
    where, dtype = problem.a.device, problem.a.dtype
    a = Operand(TYPES[problem.w13.dtype if mode == "blocks" else dtype])
    b = {"blocks": a._replace(scales=SQUARES), "bf16": a, "int4": INT4_BY_128, "mxfp4": MXFP4}[mode]
    library, layer = library_of(kernel_for("fused_moe", where, a, b, dtype)), served.quilt(problem)
    lines = {name: _choice(row, f"{mode}_gated", name, text) for name, text in library.presets().items()}

    def run(name: str) -> torch.Tensor:
        library.follow((HEADER + lines[name]).encode())
        try:
            return layer.run()
        finally:
            library.follow(measured_choices())

    times = measure(
        problem, [dataclasses.replace(layer, name=name, run=functools.partial(run, name)) for name in lines]
    )
    return lines[min(times, key=times.__getitem__)]


def save(rows: list[Workload], mode: str, measure: Measure, path: Path | None, device: str = "cuda") -> None:
    """Print each row's times. Add its winners to the file as they come, so that an interrupted run loses none."""
    for row in tqdm(rows, unit="shape"):
        text, lines = profile(row, mode, measure, device)
        tqdm.write(text)
        if path is None:
            continue
        if row.top_k and mode in _LAYERS and row.k % BLOCK == row.n // 2 % BLOCK == 0:
            lines += profile_layer(row, mode, measure, device)
        before = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        with path.open("a") as file:
            file.write(("" if before.endswith("\n") else "\n" if before else HEADER) + lines)


def parse(arguments: list[str]) -> tuple[list[Workload], argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="./dev profile", description=__doc__)
    parser.add_argument("--mode", choices=_TYPES, default="blocks", help="the numbers (blocks)")
    parser.add_argument("--n", default="", help="the columns of each group's result")
    parser.add_argument("--k", default="", help="the length of each sum")
    parser.add_argument("--rows", nargs="+", default=[], help="each group's rows")
    parser.add_argument("--csv", type=Path, help="in place of those three: a file with the columns n, k and group_rows")
    parser.add_argument("--rounds", type=int, default=25, help="replays of each preset (25)")
    parser.add_argument("--save", type=Path, help="a file to add the winners to, for QUILT_TUNING or MeasuredChoices")
    args = parser.parse_args(arguments)
    if bool(args.csv) == bool(args.n or args.k or args.rows):
        parser.error("give either --csv, or --n, --k and --rows")
    try:
        cells = {"n": args.n, "k": args.k, "group_rows": " ".join(args.rows).replace(",", " ")}
        rows = workloads.read(args.csv) if args.csv else [workloads.parse(cells)]
        saved = args.save.read_text(encoding="utf-8-sig") if args.save and args.save.exists() else ""
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if saved and HEADER.split() not in map(str.split, saved.splitlines()):
        parser.error(f"{args.save} exists, and is no tuning file of this version")
    if args.save and not args.save.parent.is_dir():
        parser.error(f"there is no folder {args.save.parent}")
    if not rows or args.rounds < 1:
        parser.error("there must be at least one workload and one round")
    if args.mode in four_bit.MODES and (odd := [row.name for row in rows if row.k % 32]):
        parser.error(f"{args.mode} needs K to be a multiple of 32, unlike that of {odd[0]}")
    return rows, args


def main() -> None:
    rows, args = parse(sys.argv[1:])
    if not torch.cuda.is_available():
        sys.exit("There is no GPU, so no kernel was timed.")
    save(rows, args.mode, functools.partial(timing.measure, rounds=args.rounds), args.save)


if __name__ == "__main__":
    main()
