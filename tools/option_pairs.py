"""Choose few kernels that between them have every possible pair of options, and write them as C++."""

import itertools
import random
from collections.abc import Iterator

Choice = dict[str, str]
Pair = tuple[tuple[str, str], tuple[str, str]]

OPTIONS = {
    "chip": "Gfx942 Gfx90a Gfx950 Gfx1100 Gfx1201 Sm90",
    "pipe": "Mem CompV3 CompV4 PingPong Specialized",
    "scheduler": "Intrawave Interwave",
    "type": "Fp8Ocp Bf8Ocp Fp16 Bf16 Int8",
    "narrow": "*/* */Fp8Ocp */Int4 */Fp4 Int4/* Fp4/Fp4",  # A and B, with * for the type
    "c": "Bf16 Fp16 Float32 Int32",
    "quant": "none tensor rowcol a b ab",
    "block_k": "32 64 128",
    "block_n": "1 128",
    "scale": "Float32 Fp8Ocp Bf8Ocp Fp16 Bf16 E8m0",
    "tile": "0 1 2",
    "waves_k": "1 2",
    "transpose_c": "Auto No Yes",
    "a": "RowMajor ColumnMajor sparse",
    "b": "ColumnMajor RowMajor preshuffled",
    "c_layout": "RowMajor ColumnMajor",
    "pad_m": "true false",
    "pad_n": "true false",
    "pad_k": "true false",
    "store": "Set AtomicAdd",
    "order": "Rows Grid Local Offsetted Ticket DieLocal StreamK",
    "cshuffle": "true false",
    "operation": "true false",
    "groups": "List Offsets Counts Batch",
}
ENTANGLED = ("chip", "pipe", "type", "narrow", "c", "quant", "a", "b", "transpose_c", "tile", "pad_m", "groups")
VALUES = {name: values.split() for name, values in OPTIONS.items()}

# M, N, bytes of A along K, and waves along M and N.
PORTABLE_TILES = [(32, 64, 128, 2, 2), (48, 256, 64, 1, 4), (64, 16, 256, 2, 1)]
SPECIALIZED_TILES = [(64, 64, 128, 4, 1), (128, 128, 128, 4, 2), (128, 64, 128, 2, 2)]


def operand_types(c: Choice) -> list[str]:
    return c["narrow"].replace("*", c["type"]).split("/")


def conflicts(c: Choice) -> Iterator[bool]:
    """What the library refuses."""
    mixed, wide_a = c["narrow"] != "*/*", "16" in c["type"]
    narrow_a, narrow_b = (name.endswith("4") for name in operand_types(c))
    yield mixed and c["type"] == "Int8"
    yield narrow_a if wide_a else c["narrow"] == "*/Fp8Ocp"
    yield c["pipe"] == "Specialized" and (c["chip"] != "Sm90" or (c["a"], c["b"]) != ("RowMajor", "ColumnMajor"))
    yield c["pipe"] == "Specialized" and (narrow_a or (c["transpose_c"] == "No" if narrow_b else mixed))
    yield narrow_a and c["a"] != "RowMajor"
    yield narrow_b and c["b"] != "ColumnMajor"
    yield c["waves_k"] == "2" and c["tile"] == "1" and wide_a and not narrow_b  # for want of LDS
    yield c["c"] == "Int32" and (c["type"], c["quant"]) != ("Int8", "none")
    yield c["a"] == "sparse" and (not wide_a or c["transpose_c"] == "Yes")
    yield c["b"] == "preshuffled" and mixed
    yield c["pad_m"] == "false" and c["groups"] in ("Offsets", "Counts")


def pairs(c: Choice) -> set[Pair]:
    """The pairs of options that bear on this kernel."""
    idle = {
        "scheduler": c["pipe"] in ("PingPong", "Specialized"),
        "type": "*" not in c["narrow"],
        "scale": c["quant"] == "none",
        "block_k": c["quant"] not in ("a", "b", "ab"),
        "block_n": c["quant"] not in ("b", "ab"),
    }
    return set(itertools.combinations([item for item in c.items() if not idle.get(item[0])], 2))


def repair(c: Choice, fixed: Choice, draw: random.Random) -> Choice | None:
    """Change the other options at random until nothing conflicts."""
    for _ in range(2000):
        if not any(conflicts(c)) and tuple(fixed.items()) in pairs(c):
            return c
        name = draw.choice(ENTANGLED)
        changed = c | {name: draw.choice(VALUES[name])} | fixed
        c = changed if sum(conflicts(changed)) <= sum(conflicts(c)) else c
    return None


def cover() -> list[Choice]:
    """Greedily: start each kernel from a missing pair, then climb to one that has many more."""
    draw = random.Random(1)
    missing: set[Pair] = {
        ((first, x), (second, y))
        for first, second in itertools.combinations(VALUES, 2)
        for x, y in itertools.product(VALUES[first], VALUES[second])
    }
    chosen = []
    while missing:
        seed = min(missing, key=lambda pair: (-len(VALUES[pair[0][0]]) * len(VALUES[pair[1][0]]), pair))
        best = repair({name: draw.choice(values) for name, values in VALUES.items()} | dict(seed), dict(seed), draw)
        if best is None:
            missing.remove(seed)
            continue
        gain = len(pairs(best) & missing)
        for _ in range(1500):
            other = best | {name: draw.choice(VALUES[name]) for name in draw.sample(list(VALUES), 2)}
            if not any(conflicts(other)) and seed in (new := pairs(other) & missing) and len(new) >= gain:
                best, gain = other, len(new)
        chosen.append(best)
        missing -= pairs(best)
    return chosen


def as_cpp(c: Choice, stages: int) -> str:
    a, b = operand_types(c)
    m, n, k_bytes, waves_m, waves_n = (SPECIALIZED_TILES if c["pipe"] == "Specialized" else PORTABLE_TILES)[
        int(c["tile"])
    ]
    k, waves_k = k_bytes // (2 if "16" in a else 1), int(c["waves_k"])
    if waves_k > 1 or "4" in c["narrow"]:
        k = max(k, 64)
    if c["pipe"] == "Specialized" and waves_k > 1:
        waves_n = 4 // waves_m
    rows, columns, depth = {"tensor": ("kWhole",) * 3, "rowcol": ("1", "1", "kWhole")}.get(
        c["quant"], ("1", c["block_n"], c["block_k"])
    )
    a_block = "" if c["quant"] in ("none", "b") else f"{rows}, {depth}, k{c['scale']}"
    b_block = "" if c["quant"] in ("none", "a") else f"{columns}, {depth}, k{c['scale']}"
    a_layout, b_layout = c["a"].replace("sparse", "RowMajor"), c["b"].replace("preshuffled", "ColumnMajor")
    sparse, preshuffled = (str(flag).lower() for flag in (c["a"] == "sparse", c["b"] == "preshuffled"))
    return (
        f"    {{k{c['chip']}, k{c['pipe']}, k{a}, k{b}, k{c['c']}, {{{{{a_block}}}, {{{b_block}}}}},\n"
        f"     {{{{{m}, {n}, {k}}}, {{{waves_m}, {waves_n}, {waves_k}}}, k{c['transpose_c']}}}, "
        f"k{c['groups']}, k{c['order']},\n"
        f"     {{k{a_layout}, k{b_layout}, k{c['c_layout']}, {c['pad_m']}, {c['pad_n']}, {c['pad_k']}, true, "
        f"{sparse}, {preshuffled}, k{c['store']}}},\n"
        f"     k{c['scheduler']}, {stages}, {c['cshuffle']}, {c['operation']}}},\n"
    )


def table() -> str:
    stages = itertools.cycle(range(2, 9))
    rows = "".join(as_cpp(c, next(stages) if c["pipe"] == "Mem" else 2) for c in cover())
    return f"// Kernels that have every possible pair of options. Generated by tools/generate.py.\n{rows}"
