"""Hold the library's headers to the rules of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = Path(__file__).resolve().parent.parent / "include/quilt"
# A folder includes from itself and from lower ranks.
RANKS = {
    "core": 0,
    "target": 1,
    "problem": 2,
    "tile": 3,
    "partition": 4,
    "pipeline": 4,
    "epilogue": 4,
    "kernel": 5,
    "host": 6,
}
TARGET_ONLY = re.compile(r"__builtin_amdgcn|\basm\b|__CUDA_ARCH|__gfx|__GFX|__amdgcn|threadIdx|blockIdx|__shared__")
SCALES = re.compile(r"scal(e|ing)|quant", re.IGNORECASE)


def violations(folder: str, text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), 1):
        included = re.match(r'#include "quilt/(\w+)/', line)
        if included and included[1] != folder and RANKS[included[1]] >= RANKS[folder]:
            yield number, f"{folder}/ may not include from {included[1]}/"
        if folder != "target" and (found := TARGET_ONLY.search(line)):
            yield number, f"{found[0]} belongs under target/"
        if folder == "pipeline" and SCALES.search(line):
            yield number, "a pipeline knows nothing of scales"


def main() -> None:
    reports = [
        f"{path}:{number}: {rule}"
        for folder in RANKS
        for path in sorted((LIBRARY / folder).rglob("*.hpp"))
        for number, rule in violations(folder, path.read_text())
    ]
    sys.exit("\n".join(reports) or None)


if __name__ == "__main__":
    main()
