"""Write each AMD preset's code object and a table of them. Fail on scratch, or on a main loop past its budget."""

import argparse
import csv
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

from isa import machine_code
from isa.chips import CHIPS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
OUTPUT = ROOT / "build/isa"
KINDS = {
    "blocks": "Fp8<T>, Fp8<T>, Bf16, QuantType::ABQuantGrouped",
    "rowcol": "Fp8<T>, Fp8<T>, Bf16, QuantType::RowColQuant",
    "bf16": "Bf16, Bf16, Bf16, QuantType::NoQuant",
    "int4": "Fp16, Int4, Fp16, QuantType{{}, {1, 128, DataType::kFp16}}",
    "mxfp4": "Bf16, Fp4, Bf16, QuantType::BQuantMx",
    "mx": "Fp8<T>, Fp4, Bf16, QuantType::ABQuantMx",
}
LAYERS = {
    "layer_blocks": "Bf16, Fp8<T>, ScaleBlock{128, 128}",
    "layer_channels": "Bf16, Fp8<T>, ScaleBlock{1, ScaleBlock::kWhole}",
    "layer_bf16": "Bf16",
    "layer_int4": "Fp16, Int4, ScaleBlock{1, 128, DataType::kFp16}",
    "layer_mxfp4": "Bf16, Fp4, QuantType::BQuantMx.b",
}
REGIMES = ("prefill", "batch", "decode")
COMPILE = "clang++-22 -x hip -std=c++20 -O3 --rocm-path=/usr -nogpulib --cuda-device-only --no-gpu-bundle-output"
HEADER = (
    f"{'chip':<8}{'preset':<16}{'VGPRs':>6}{'SGPRs':>6}{'LDS':>7}{'waves':>6}{'scratch':>8}{'matrix':>7}  "
    f"{'instruction':<30}{'vector':>7}{'LDS':>7}{'global':>7}{'scalar':>7}{'all':>7}{'budget':>7}"
)
LEGEND = "Waves are those on a SIMD. Matrix counts the main loop's; the columns after it are for each of those."


@dataclass(frozen=True)
class Preset:
    chip: str
    kind: str
    regime: str
    index: int
    budget: float

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.regime}"


def presets() -> Iterator[Preset]:
    rows = csv.DictReader((HERE / "budgets.csv").read_text().splitlines())
    budgets = {(row["chip"], row["kind"]): row for row in rows}
    for chip in CHIPS:
        for kind in KINDS:
            row = budgets[chip, kind]
            for index, regime in enumerate(filter(row.get, REGIMES)):
                yield Preset(chip, kind, regime, index, float(row[regime]))


def compile_for(chip: str, *arguments: str | Path) -> None:
    subprocess.run([*COMPILE.split(), f"--offload-arch={chip}", f"-I{ROOT}/include", *arguments], check=True)


def precompile(chip: str) -> None:
    """Reading the headers would take half of each preset's time."""
    (OUTPUT / chip).mkdir(parents=True, exist_ok=True)
    headers = f"--include={ROOT}/cmake/old_hip_headers.h", "--include=quilt/quilt.hpp"
    compile_for(chip, *headers, "-S", "-Xclang", "-emit-pch", os.devnull, "-o", OUTPUT / chip / "headers.pch")


def build(source: str, chip: str, name: str, macros: dict[str, object]) -> Path:
    path = OUTPUT / chip / f"{name}.co"
    flags = [f"-DQUILT_ISA_{macro}={value}" for macro, value in (macros | {"TARGET": chip.capitalize()}).items()]
    headers = "-Xclang", "-include-pch", "-Xclang", OUTPUT / chip / "headers.pch"
    compile_for(chip, *flags, *headers, "-c", HERE / source, "-o", path)
    return path


def inspect_layer(chip: str, name: str) -> tuple[str, list[str]]:
    """A line with the most that any of the layer's kernels takes, and what is wrong with them."""
    kernels = machine_code.resources(build("layer.cpp", chip, name, {"TYPES": LAYERS[name]}))
    vector, scalar, lds, scratch, _ = map(max, zip(*map(astuple, kernels), strict=True))
    line = f"{chip:<8}{name:<16}{vector:6}{scalar:6}{lds:7}{scratch:14}  in {len(kernels)} kernels"
    return line, [f"{chip} {name} uses {scratch} bytes of scratch"] if scratch else []


def inspect(preset: Preset) -> tuple[str, list[str]]:
    """The preset's line of the table, and what is wrong with it."""
    macros = {"TYPES": KINDS[preset.kind], "INDEX": preset.index, "NAME": f'"{preset.regime}"'}
    path = build("preset.cpp", preset.chip, preset.name, macros)
    (kernel,) = machine_code.resources(path)
    loop = machine_code.main_loop(machine_code.disassemble(path))
    path.with_suffix(".loop.s").write_text("".join(f"{instruction}\n" for instruction in loop))
    counts = machine_code.count(loop)
    matrix = max(counts["matrix"], 1)
    opcode = next((line.split()[0] for line in loop if machine_code.classify(line) == "matrix"), "none")
    others = [counts[name] / matrix for name in machine_code.CLASSES if name != "matrix"]
    line = (
        f"{preset.chip:<8}{preset.name:<16}{kernel.vector_registers:6}{kernel.scalar_registers:6}{kernel.lds_bytes:7}"
        f"{CHIPS[preset.chip].waves_per_simd(kernel):6g}{kernel.scratch_bytes:8}{counts['matrix']:7}  {opcode[2:]:<30}"
    ) + "".join(f"{value:7.2f}" for value in (*others, sum(others), preset.budget))
    faults = machine_code.faults(kernel, loop, preset.budget)
    return line, [f"{preset.chip} {preset.name} {fault}" for fault in faults]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev isa", description=__doc__)
    parser.add_argument("only", nargs="?", default="", type=re.compile, help='a pattern for "chip preset"')
    only = parser.parse_args().only
    jobs = {f"{preset.chip} {preset.name}": partial(inspect, preset) for preset in presets()}
    jobs |= {f"{chip} {name}": partial(inspect_layer, chip, name) for chip in CHIPS for name in LAYERS}
    if not (chosen := {name: job for name, job in jobs.items() if only.search(name)}):
        parser.error(f"no preset matches {only.pattern}")
    print(LEGEND, HEADER, sep="\n", flush=True)
    lines, faults = [LEGEND, HEADER], []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(precompile, {name.split()[0] for name in chosen}))
        for line, found in pool.map(lambda job: job(), chosen.values()):
            print(line, flush=True)
            lines.append(line)
            faults += found
    (OUTPUT / "table.txt").write_text("".join(f"{line}\n" for line in lines))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
