"""Make the API reference from the headers, as libclang parses them."""

import functools
import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, CursorKind, Diagnostic, Index

LIBRARY = Path(__file__).resolve().parent.parent / "include/quilt"
# The members of these are how the parts of a kernel talk to each other, and are not promised.
OPAQUE = re.compile(r"\w+(Pipeline|Epilogue|Base)|Gfx\w+|Sm90|Simulated|OperationState|(DieLocal|StreamK|Ticket)\w+")
UNPROMISED = {
    "kValid",
    "kMxOperand",
    "Decoder",
    "HasZeroPoints",
    "ScaleView",
    "only_tile",
    "slot",
    "slice",
    "slices",
    "tile",
}
CLASSES = {CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.CLASS_TEMPLATE}
MACROS = ("QUILT_DEVICE", "QUILT_GLOBAL", "QUILT_GRID_CONSTANT", "QUILT_TRY")
SPELLINGS = {
    "detail::Stack<Maps>": "StackedKarg",
    "GroupList": "std::span<const QuantGroupedGemmHostArgs>",
    "QUILT_NODISCARD ": "",
}
INTRODUCTION = f"""\
# API reference

`./dev generate` makes this page from the headers. Include `<quilt/quilt.hpp>`; every name is in `namespace quilt`.

Later releases keep what this page lists, the macros {", ".join(f"`{name}`" for name in MACROS)},
[a target's host members](own_kernel.md#the-target), and what [parts of your own](own_parts.md) are given.
Anything else may change: `quilt::detail`, other macros, and other members of pipelines and epilogues. For Python, see
`help(quilt_gemm)`.
"""


def public_headers() -> list[Path]:
    return [path for path in sorted(LIBRARY.rglob("*.hpp")) if "\nnamespace quilt {" in path.read_text()]


@functools.cache
def _source(file: str) -> str:
    return Path(file).read_text()


@functools.cache
def _public() -> list[Cursor]:
    # libclang's wheel has no builtin headers, such as stddef.h.
    builtins = subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()
    everything = "".join(f'#include "{path}"\n' for path in public_headers())
    flags = ["-std=c++20", f"-I{LIBRARY.parent}", f"-isystem{builtins}"]
    unit = Index.create().parse("all.cpp", flags, [("all.cpp", everything)])
    if errors := [str(each) for each in unit.diagnostics if each.severity >= Diagnostic.Error]:
        sys.exit("\n".join(errors))
    spaces = [each for each in unit.cursor.get_children() if each.spelling == "quilt"]
    return [each for space in spaces for each in space.get_children() if _is_listed(each)]


def _code(cursor: Cursor) -> str:
    return _source(cursor.location.file.name)[cursor.extent.start.offset : cursor.extent.end.offset]


def _is_listed(cursor: Cursor) -> bool:
    if cursor.kind == CursorKind.FRIEND_DECL:
        return "operator" in _code(cursor)
    return (
        (cursor.kind.is_declaration() or cursor.kind == CursorKind.CONCEPT_DECL)
        and not cursor.kind.name.endswith(("_PARAMETER", "NAMESPACE", "ACCESS_SPEC_DECL", "STATIC_ASSERT"))
        and cursor.access_specifier not in (AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED)
        and cursor.semantic_parent == cursor.lexical_parent
        and cursor.spelling not in UNPROMISED
        and not re.search("^QUILT_RULE|detail::FromHost", _code(cursor).partition("{")[0])
    )


def _members(cursor: Cursor) -> list[Cursor]:
    """A class also has the members of its bases in quilt::detail."""
    if cursor.kind == CursorKind.ENUM_DECL:
        return list(cursor.get_children())
    if cursor.kind not in CLASSES or OPAQUE.fullmatch(cursor.spelling):
        return []
    members = [each for each in cursor.get_children() if _is_listed(each)]
    for base in (each for each in cursor.get_children() if each.kind == CursorKind.CXX_BASE_SPECIFIER):
        for named in (each.referenced for each in base.get_children() if "detail::" in _code(base)):
            if named is not None and named.kind in CLASSES:
                own = {each.spelling for each in members}
                members += [each for each in _members(named) if each.spelling not in own]
                break
    return members


def _declaration(cursor: Cursor) -> str:
    """Return its lines, with their comments, and with no function's body."""
    source = _source(cursor.location.file.name)
    start = source.rindex("\n", 0, cursor.extent.start.offset) + 1
    above = takewhile(lambda line: re.match(r"\s*(//|template )", line), reversed(source[:start].splitlines()))
    comments = "".join(f"{line}\n" for line in reversed(list(above)) if "NOLINT" not in line)
    text = source[start : source.index("\n", cursor.extent.end.offset)]
    function = next(cursor.get_children()) if cursor.kind == CursorKind.FRIEND_DECL else cursor
    body = [each for each in function.get_children() if each.kind in (CursorKind.MEMBER_REF, CursorKind.COMPOUND_STMT)]
    if cursor.kind in CLASSES:
        head = source[start : cursor.location.offset] + source[cursor.location.offset :].partition("{")[0]
        head = re.sub(r"\s+: (public )?(detail::|T::Traits).*", "", head, flags=re.DOTALL).rstrip()
        inside = "\n".join(map(_declaration, _members(cursor)))
        label = "\n public:" * (f"class {cursor.spelling}" in head)
        text = f"{head} {{{label}\n{inside}\n}};" if inside else f"{head};"
    elif body and "= default" not in text:
        text = re.split(r"(?<=\))\s+: ", source[start : body[0].extent.start.offset])[0].rstrip() + ";"
    elif cursor.kind != CursorKind.CONCEPT_DECL:
        text = re.sub(r" =\s[^;]*(detail::|Maps|Parts|Composition|NamedPresets)[^;]*;", " = ...;", text)
    return comments + re.sub(r"  // NOLINT.*", "", text)


def _section(path: Path) -> str:
    summary = re.sub(r"^// ", "", path.read_text().partition("\n#pragma once")[0], flags=re.MULTILINE)
    code = "\n\n".join(_declaration(each) for each in _public() if Path(each.location.file.name) == path)
    for private, public in SPELLINGS.items():
        code = code.replace(private, public)
    summary = re.sub(r"\w+<\w+>", r"`\g<0>`", summary)
    return f"\n## {path.relative_to(LIBRARY)}\n\n{summary}\n\n```cpp\n{code}\n```\n"


def page() -> str:
    return INTRODUCTION + "".join(map(_section, public_headers()))


def names() -> set[str]:
    """The types, functions, constants and fields that the page declares."""

    def spellings(cursor: Cursor) -> Iterator[str]:
        yield cursor.spelling
        for member in _members(cursor):
            yield from spellings(member)

    return {name for cursor in _public() for name in spellings(cursor) if name.isidentifier()} | set(MACROS)
