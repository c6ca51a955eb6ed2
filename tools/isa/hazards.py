"""Finds what is wrong in machine code, where neither the simulator nor an emulator would see it."""

import re
from collections import Counter
from collections.abc import Iterator

from isa.machine_code import Resources, basic_blocks, kernels

_SHUFFLES = ("ds_bpermute", "ds_permute", "ds_swizzle")  # LDS counts these, but they touch none of its memory
_ALL_DONE = 64  # more than the counter holds


def scratch(resources: list[Resources]) -> Iterator[str]:
    if most := max(kernel.scratch_bytes for kernel in resources):
        yield f"uses {most} bytes of scratch"


def in_listing(listing: str) -> Iterator[str]:
    for kernel in kernels(listing):
        yield from _unwaited_barriers(kernel)
        yield from _scalar_scales(kernel)


def changed_arithmetic(plain: str, flagged: str) -> Iterator[str]:
    """Compare how many floating-point results of each operation two builds of the same kernels compute."""
    before, after = _arithmetic(plain), _arithmetic(flagged)
    if changed := sorted(before - after | after - before):
        counts = ", ".join(f"{name} {before[name]} to {after[name]}" for name in changed)
        yield f"has other floating-point arithmetic: {counts}"


def _arithmetic(listing: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for packed, name in re.findall(r"\bv_(pk_)?(?:dual_)?(add|sub|mul|fma|exp|rcp|ldexp)\w*_f(?:16|32)", listing):
        # Without signed zeros an FMA onto zero is a product. One that is split or formed changes the count of adds.
        counts[{"sub": "add", "fma": "mul"}.get(name, name)] += 2 if packed else 1
    return counts


def _lds_wait(instruction: str) -> int:
    """The most LDS instructions that are still in flight after this one."""
    if found := re.match(r"s_waitcnt .*lgkmcnt\((\d+)\)|s_wait_dscnt (\w+)", instruction):
        return int(found[1] or found[2], 0)
    if found := re.match(r"s_wait_(?:load|store)cnt_dscnt (\w+)", instruction):
        return int(found[1], 0) & 0x3F
    return _ALL_DONE


def _unwaited_barriers(kernel: str) -> Iterator[str]:
    """A barrier lets other waves overwrite LDS, so no path may reach one with an access to LDS in flight.

    LDS instructions complete in order. So the state is how many have been issued since the last access, and a wait
    that leaves no more than that many in flight has waited for it.
    """
    if "s_setpc" in kernel or "s_swappc" in kernel:
        yield "has a call or a long jump, which cannot be followed"
    blocks, predecessors = basic_blocks(kernel)
    exits, unwaited, changed = [_ALL_DONE] * len(blocks), set(), True
    while changed:
        changed = False
        for index, block in enumerate(blocks):
            since = min((exits[entry] for entry in predecessors[index]), default=_ALL_DONE)
            for place, instruction in enumerate(block):
                if instruction.startswith("ds_"):
                    since = min(since + 1, _ALL_DONE) if instruction.startswith(_SHUFFLES) else 0
                elif _lds_wait(instruction) <= since:
                    since = _ALL_DONE
                elif since != _ALL_DONE and re.match(r"s_barrier(_signal|$)", instruction):
                    unwaited.add((index, place))
            changed |= since != exits[index]
            exits[index] = since
    if unwaited:
        yield f"reaches {len(unwaited)} of its barriers with an access to LDS in flight"


def _scalar_scales(kernel: str) -> Iterator[str]:
    """Outside a vector register, gfx950 reads a scale from bits 30 to 23 and not from the low byte."""
    scales = re.findall(
        r"v_mfma_(?:ld_)?scale\S* (?:[^,\n]+, )*([^,\s]+), ([^,\s]+)", re.sub(r"//.*|/\*.*?\*/", "", kernel)
    )
    if outside := {scale for pair in scales for scale in pair if not re.fullmatch(r"[va]\d+", scale)}:
        yield f"gives a matrix instruction a scale in {', '.join(sorted(outside))}, which is no vector register"
