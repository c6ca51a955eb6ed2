"""Counts the rows that a chip multiplies for each real row of the benchmark's groups."""

import csv
import subprocess
from pathlib import Path

from isa.compilers import OUTPUT, ROOT

COMPUTE_UNITS = {"gfx942": 304, "gfx950": 256}  # of an MI300X and an MI355X
MOST = {"prefill": 1.08, "batch": 1.30}
_KINDS = ("blocks", "rowcol", "bf16")  # in the order of padding.cpp


def report(chip: str) -> tuple[list[str], list[str]]:
    """Return the lines of a table, and the rows that are padded too much."""
    program = OUTPUT / chip / "padding"
    program.parent.mkdir(parents=True, exist_ok=True)
    flags = "-std=c++20", f"-I{ROOT}/include", f"-DQUILT_ISA_TARGET={chip.capitalize()}"
    subprocess.run(["g++", *flags, Path(__file__).with_suffix(".cpp"), "-o", program], check=True)
    lines, faults = [f"\n{chip + ', rows for each real one':<36}" + "".join(f"{kind:>16}" for kind in _KINDS)], []
    for row in csv.DictReader((ROOT / "bench/workloads.csv").read_text().splitlines()):
        if most := MOST.get(row["regime"]):
            sizes = f"{COMPUTE_UNITS[chip]} {row['n']} {row['k']} {row['group_rows']}"
            counts = [line.split() for line in subprocess.check_output([program], input=sizes, text=True).splitlines()]
            lines.append(f"{row['name']:<36}" + "".join(f"{preset:>11}{float(ratio):5.2f}" for preset, ratio in counts))
            if (worst := max(float(ratio) for _, ratio in counts)) > most:
                faults.append(f"{chip} multiplies {worst:.3f} rows for each of {row['name']}, over its {most}")
    return lines, faults
