"""Hold the library's headers to the rules of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = Path(__file__).resolve().parent.parent / "include/quilt"
# A folder includes from its own layer and from earlier ones.
LAYERS = [
    "core",
    "target",
    "problem quant",
    "tile",
    "partition",
    "pipeline",
    "epilogue",
    "kernel",
    "tuning",
    "moe",
    "train",
    "host",
]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer.split()}
PARTS = {"partition", "pipeline", "epilogue"}  # they never include each other
TARGET_ONLY = re.compile(r"__builtin_amdgcn|\basm\b|__CUDA_ARCH|__gfx|__GFX|__amdgcn|threadIdx|blockIdx|__shared__")
SCALES = re.compile(r"scal(e|ing)|quant", re.IGNORECASE)


def violations(folder: str, path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(path.read_text().splitlines(), 1):
        included = re.match(r'#include "quilt/(\w+)/', line)
        if (
            included
            and included[1] != folder
            and (RANKS[included[1]] > RANKS[folder] or {folder, included[1]} <= PARTS)
        ):
            yield number, f"{folder}/ may not include from {included[1]}/"
        if folder != "target" and (found := TARGET_ONLY.search(line)):
            yield number, f"{found[0]} belongs under target/"
        if path.parent.name == "pipeline" and SCALES.search(line):
            yield number, "a portable pipeline knows nothing of scales"
        if folder != "target" and re.search(r"kWaveSize [!=]=", line):
            yield number, "ask the target for its family or a capability, and not for its wave size"


def main() -> None:
    reports = [
        f"{path}:{number}: {rule}"
        for folder in RANKS
        for path in sorted((LIBRARY / folder).rglob("*.hpp"))
        for number, rule in violations(folder, path)
    ]
    sys.exit("\n".join(reports) or None)


if __name__ == "__main__":
    main()
