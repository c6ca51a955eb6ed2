"""Time every preset on your shapes, and print the fastest as a type to paste."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from tqdm import tqdm

import quilt_gemm
from bench import contenders, four_bit, timing, workloads
from bench.contenders import Contender
from bench.problem import MODES, Problem
from bench.workloads import Workload

Measure = Callable[[Problem, list[Contender]], dict[str, float]]

# TunedGemm's arguments after the target.
_TYPES = {
    "blocks": "quilt::Fp8<T>, quilt::Fp8<T>, quilt::Bf16, quilt::QuantType::ABQuantGrouped",
    "rowcol": "quilt::Fp8<T>, quilt::Fp8<T>, quilt::Bf16, quilt::QuantType::RowColQuant",
    "bf16": "quilt::Bf16, quilt::Bf16, quilt::Bf16, quilt::QuantType::NoQuant",
    "int4": "quilt::Fp16, quilt::Int4, quilt::Fp16, quilt::QuantType{{}, {1, 128, quilt::DataType::kFp16}}",
    "mxfp4": "quilt::Bf16, quilt::Fp4, quilt::Bf16, quilt::QuantType::BQuantMx",
}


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


def profile(row: Workload, mode: str, measure: Measure, device: str = "cuda") -> str:
    """Return each preset's time, and the winner's type."""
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
    return "\n".join([row.name, *lines, f'  {paste}  // in Python, preset="{winner}"'])


def parse(arguments: list[str]) -> tuple[list[Workload], str, int]:
    parser = argparse.ArgumentParser(prog="./dev profile", description=__doc__)
    parser.add_argument("--mode", choices=_TYPES, default="blocks", help="the numbers (blocks)")
    parser.add_argument("--n", default="", help="the columns of each group's result")
    parser.add_argument("--k", default="", help="the length of each sum")
    parser.add_argument("--rows", nargs="+", default=[], help="each group's rows")
    parser.add_argument("--csv", type=Path, help="in place of those three: a file with the columns n, k and group_rows")
    parser.add_argument("--rounds", type=int, default=25, help="replays of each preset (25)")
    args = parser.parse_args(arguments)
    if bool(args.csv) == bool(args.n or args.k or args.rows):
        parser.error("give either --csv, or --n, --k and --rows")
    try:
        cells = {"n": args.n, "k": args.k, "group_rows": " ".join(args.rows).replace(",", " ")}
        rows = workloads.read(args.csv) if args.csv else [workloads.parse(cells)]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not rows or args.rounds < 1:
        parser.error("there must be at least one workload and one round")
    if args.mode in four_bit.MODES and (odd := [row.name for row in rows if row.k % 32]):
        parser.error(f"{args.mode} needs K to be a multiple of 32, unlike that of {odd[0]}")
    return rows, args.mode, args.rounds


def main() -> None:
    rows, mode, rounds = parse(sys.argv[1:])
    if not torch.cuda.is_available():
        sys.exit("There is no GPU, so no kernel was timed.")
    for row in tqdm(rows, unit="shape"):
        tqdm.write(profile(row, mode, functools.partial(timing.measure, rounds=rounds)))


if __name__ == "__main__":
    main()
