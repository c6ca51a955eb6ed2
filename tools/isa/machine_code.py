"""Reads a code object: its kernel's resources, and the instructions of its main loop."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# The first pattern that matches names the class. Waits, barriers, branches and no-ops count as scalar.
CLASSES = {
    "matrix": r"v_(s?mfma|smfmac|wmma)",
    "vector": r"v_",
    "lds": r"ds_",
    "global": r"(buffer|global|flat|scratch)_",
    "scalar": r"",
}


@dataclass(frozen=True)
class Resources:
    vector_registers: int
    scalar_registers: int
    lds_bytes: int
    scratch_bytes: int
    threads: int


def _run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def resources(path: Path) -> list[Resources]:
    """Of each kernel."""
    notes = _run("llvm-readelf-22", "--notes", path)
    fields = ("vgpr_count", "sgpr_count", "group_segment_fixed_size", "private_segment_fixed_size")
    values = [re.findall(rf"\.{field}: +(\d+)", notes) for field in (*fields, "max_flat_workgroup_size")]
    return [Resources(*map(int, kernel)) for kernel in zip(*values, strict=True)]


def disassemble(path: Path) -> str:
    return _run("llvm-objdump-22", "--disassemble", "--symbolize-operands", "--no-leading-addr", path)


def classify(instruction: str) -> str:
    return next(name for name, pattern in CLASSES.items() if re.match(pattern, instruction))


def count(instructions: list[str]) -> Counter[str]:
    return Counter(map(classify, instructions))


def kernels(listing: str) -> list[str]:
    """Cut a listing at each function."""
    return re.split(r"^<(?!L\d+>).*>:$", listing, flags=re.MULTILINE)[1:]


def basic_blocks(listing: str) -> tuple[list[list[str]], list[set[int]]]:
    """The basic blocks, and the predecessors of each."""
    blocks: list[list[str]] = [[]]
    labels = {}
    for line in listing.splitlines():
        if label := re.match(r"<(L\d+)>:", line):
            labels[label[1]] = len(blocks)
            blocks.append([])
        elif line.startswith("\t"):
            blocks[-1].append(line.split("//")[0].strip())
            if re.match(r"\ts_(c?branch|endpgm)", line):
                blocks.append([])
    predecessors: list[set[int]] = [set() for _ in blocks]
    for index, block in enumerate(blocks[:-1]):
        last = block[-1] if block else ""
        if not last.startswith(("s_branch", "s_endpgm")):
            predecessors[index + 1].add(index)
        if re.match(r"s_c?branch", last):
            predecessors[labels[last.split()[-1]]].add(index)
    return blocks, predecessors


def matrix_loops(listing: str) -> list[list[str]]:
    """The innermost loops that have matrix instructions, each with every instruction that it may execute."""
    blocks, predecessors = basic_blocks(listing)
    loops: list[set[int]] = []
    for header, entries in enumerate(predecessors):
        body: set[int] = set()
        for tail in entries:
            # A loop is what reaches its tail without passing its header, if the kernel's start does not.
            reached, pending = set(), [tail]
            while pending:
                if (block := pending.pop()) not in reached:
                    reached.add(block)
                    pending += predecessors[block] if block != header else ()
            if header in reached and 0 not in reached:
                body |= reached
        loops += [body] if body else []
    innermost = (loop for loop in loops if not any(other < loop for other in loops))
    bodies = ([instruction for block in sorted(loop) for instruction in blocks[block]] for loop in innermost)
    return [body for body in bodies if count(body)["matrix"]]


def main_loop(listing: str) -> list[str]:
    """That of the greatest height, or nothing."""
    return max(matrix_loops(listing), key=lambda loop: count(loop)["matrix"], default=[])


def loop_faults(loop: list[str], budget: float) -> Iterator[str]:
    """`budget` is the most other instructions for each matrix instruction."""
    matrix = count(loop)["matrix"]
    if not matrix:
        yield "has no matrix main loop"
    elif len(loop) - matrix > budget * matrix:
        yield f"has {len(loop) / matrix - 1:.2f} other instructions for each matrix instruction, over its {budget}"
