"""Write each AMD preset's code object and a table of them. Fail on a hazard, scratch or a main loop past its budget."""

import argparse
import csv
import math
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from pathlib import Path

from isa import hazards, machine_code, padding
from isa.chips import CHIPS
from isa.compilers import COMPILERS, OUTPUT, build, prepare

HERE = Path(__file__).resolve().parent
KINDS = {
    "blocks": "Fp8<T>, Fp8<T>, Bf16, QuantType::ABQuantGrouped",
    "rowcol": "Fp8<T>, Fp8<T>, Bf16, QuantType::RowColQuant",
    "bf16": "Bf16, Bf16, Bf16, QuantType::NoQuant",
    "int4": "Fp16, Int4, Fp16, QuantType{{}, {1, 128, DataType::kFp16}}",
    "mxfp4": "Bf16, Fp4, Bf16, QuantType::BQuantMx",
    "mx": "Fp8<T>, Fp4, Bf16, QuantType::ABQuantMx",
    "fp8_mx": "Fp8<T>, Fp4, Bf16, QuantType::BQuantMx",  # on gfx950, A's scale is a constant in the instruction
    "pre_blocks": "Fp8<T>, Preshuffled<Fp8<T>>, Bf16, QuantType::ABQuantGrouped",
    "pre_rowcol": "Fp8<T>, Preshuffled<Fp8<T>>, Bf16, QuantType::RowColQuant",
    "pre_bf16": "Bf16, Preshuffled<Bf16>, Bf16, QuantType::NoQuant",
    "mx4": "Fp4, Fp4, Bf16, QuantType::ABQuantMx",
    "e8m0": "Fp8<T>, Fp8<T>, Bf16, QuantType{{1, 128, DataType::kE8m0}, {128, 128, DataType::kE8m0}}",
    "columns": "Fp8<T>, Fp8<T>, Bf16, QuantType{{1, 128}, {1, 128}}",
    "blocks64": "Fp8<T>, Fp8<T>, Bf16, QuantType{{1, 64}, {128, 64}}",
    "dx": "Bf16, Transposed<Bf16>, Bf16, QuantType::NoQuant",
    "dw": "Transposed<Bf16>, Transposed<Bf16>, Bf16, QuantType::NoQuant",
    "dw_fp8": "Fp8<T>, Fp8<T>, float, QuantType{{1, 128}, {1, 128}}, StoreMode::kAtomicAdd",
}
LAYERS = {
    "layer_blocks": "Bf16, Fp8<T>, ScaleBlock{128, 128}",
    "layer_channels": "Bf16, Fp8<T>, ScaleBlock{1, ScaleBlock::kWhole}",
    "layer_bf16": "Bf16",
    "layer_pre": "Bf16, Preshuffled<Fp8<T>>, ScaleBlock{128, 128}",
    "layer_int4": "Fp16, Int4, ScaleBlock{1, 128, DataType::kFp16}",
    "layer_mxfp4": "Bf16, Fp4, QuantType::BQuantMx.b",
    "layer_nvfp4": "Bf16, Nvfp4Weights",
    "layer_w8a8": "Bf16, Int8Weights, Int8Weights::kScales, std::int8_t",
    "layer_w8a16": "Bf16, Mxfp8Weights<Fp8Ocp>, QuantType::BQuantMx.b, Bf16",
    "layer_w4a8": "Bf16, Int4, Int4Weights::kScales, Fp8<T>",
    "layer_transposed": "Bf16, Transposed<Bf16>",
    "layer_backward": "Bf16",
}
GFX950_LAYERS = {
    "layer_mx": "Bf16, Fp4, QuantType::BQuantMx.b, Mx<Fp8<T>>",
    "layer_mx4": "Bf16, Fp4, QuantType::BQuantMx.b, Mx<Fp4>",
    "layer_e8m0": "Bf16, Fp8<T>, ScaleBlock{128, 128, DataType::kE8m0}",
}
REGIMES = ("prefill", "batch", "decode")
HEADER = (
    f"{'chip':<8}{'preset':<19}{'VGPRs':>6}{'SGPRs':>6}{'LDS':>7}{'waves':>6}{'scratch':>8}{'matrix':>7}  "
    f"{'instruction':<30}{'vector':>7}{'LDS':>7}{'global':>7}{'scalar':>7}{'all':>7}{'budget':>7}"
)
LEGEND = "Waves are those on a SIMD. Matrix counts the main loop's; the columns after it are for each of those."


@dataclass(frozen=True)
class Unit:
    """One preset, or every kernel of a layer, for one chip."""

    chip: str
    name: str
    source: str
    macros: dict[str, object]
    budget: float | None = None


def units() -> Iterator[Unit]:
    rows = csv.DictReader((HERE / "budgets.csv").read_text().splitlines())
    budgets = {(row["chip"], row["kind"]): row for row in rows}
    for chip in CHIPS:
        for kind, types in KINDS.items():
            row = budgets.get((chip, kind), {})
            for index, regime in enumerate(filter(row.get, REGIMES)):
                gemm = "RaggedGemm" if kind.startswith("dw") else "TunedGemm"
                macros = {"GEMM": gemm, "TYPES": types, "INDEX": index, "NAME": f'"{regime}"'}
                yield Unit(chip, f"{kind}_{regime}", "preset.cpp", macros, float(row[regime]))
    for chip in CHIPS:
        for name, types in (LAYERS | GFX950_LAYERS if chip == "gfx950" else LAYERS).items():
            layer = "FusedMoeBackward" if name == "layer_backward" else "FusedMoe"
            yield Unit(chip, name, "layer.cpp", {"LAYER": layer, "TYPES": types})


def describe(unit: Unit, path: Path, listing: str) -> tuple[str, list[str]]:
    """Return the unit's line of the table and its main loop. A layer's has the most that any of its kernels takes."""
    kernels = machine_code.resources(path)
    most = machine_code.Resources(*map(max, zip(*map(astuple, kernels), strict=True)))
    line = f"{unit.chip:<8}{unit.name:<19}{most.vector_registers:6}{most.scalar_registers:6}{most.lds_bytes:7}"
    if unit.budget is None:
        return f"{line}{most.scratch_bytes:14}  in {len(kernels)} kernels", []
    loop = machine_code.main_loop(machine_code.kernels(listing)[-1])
    path.with_suffix(".loop.s").write_text("".join(f"{instruction}\n" for instruction in loop))
    counts = machine_code.count(loop)
    opcode = next((text.split()[0] for text in loop if machine_code.classify(text) == "matrix"), "v_none")
    others = [counts[name] / max(counts["matrix"], 1) for name in machine_code.CLASSES if name != "matrix"]
    line += f"{CHIPS[unit.chip].waves_per_simd(most):6g}{most.scratch_bytes:8}{counts['matrix']:7}  {opcode[2:]:<30}"
    return line + "".join(f"{value:7.2f}" for value in (*others, sum(others), unit.budget)), loop


def inspect(unit: Unit, compilers: list[str]) -> tuple[list[str], list[str]]:
    """Return the unit's line of the table for each compiler, and what is wrong with it."""
    lines, faults = [], []
    macros = {f"QUILT_ISA_{name}": value for name, value in (unit.macros | {"TARGET": unit.chip.capitalize()}).items()}
    built = build(HERE / unit.source, unit.chip, unit.name, macros, compilers)
    listings = {compiler: machine_code.disassemble(path) for compiler, path in built.items()}
    for compiler, path in built.items():
        line, loop = describe(unit, path, listings[compiler])
        lines.append(f"{line}  {compiler}" if compilers != ["clang22"] else line)
        found = [*hazards.scratch(machine_code.resources(path)), *hazards.in_listing(listings[compiler])]
        if unit.budget is not None:  # a loop over lanes inside the main loop leaves none, with any compiler
            found += machine_code.loop_faults(loop, unit.budget if compiler == "clang22" else math.inf)
        if compiler == "fast-math":
            found += hazards.changed_arithmetic(listings["clang22"], listings[compiler])
        faults += [f"{unit.chip} {unit.name} by {compiler} {fault}" for fault in found]
    return lines, faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev isa", description=__doc__)
    parser.add_argument(
        "only", nargs="?", default="", type=re.compile, help='a pattern for "chip preset" or "chip rows"'
    )
    parser.add_argument(
        "--compilers",
        nargs="+",
        choices=COMPILERS,
        default=["clang22"],
        help="clang19 stands for ROCm 6.4, and fast-math is clang 22 with floating-point flags (clang22)",
    )
    args = parser.parse_args()
    compilers = list(dict.fromkeys(["clang22"] * ("fast-math" in args.compilers) + args.compilers))
    chosen = [unit for unit in units() if args.only.search(f"{unit.chip} {unit.name}")]
    counted = [chip for chip in padding.COMPUTE_UNITS if args.only.search(f"{chip} rows")]
    if not chosen and not counted:
        parser.error(f"no preset matches {args.only.pattern}")
    print(LEGEND, HEADER, sep="\n", flush=True)
    table, faults = [LEGEND, HEADER], []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda chip: prepare(chip, compilers), {unit.chip for unit in chosen}))
        for lines, found in pool.map(lambda unit: inspect(unit, compilers), chosen):
            print("".join(f"{line}\n" for line in lines), end="", flush=True)
            table += lines
            faults += found
    for chip in counted:
        lines, found = padding.report(chip)
        print("".join(f"{line}\n" for line in lines), end="")
        table += lines
        faults += found
    (OUTPUT / "table.txt").write_text("".join(f"{line}\n" for line in table))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
