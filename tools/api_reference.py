"""Make the API reference from the headers, which clang-format keeps in a regular shape."""

import re
from collections.abc import Iterator
from pathlib import Path

LIBRARY = Path(__file__).resolve().parent.parent / "include/quilt"
# Their members are how the parts of a kernel talk to each other, and are not promised.
OPAQUE = re.compile(r"(struct|class) (\w+(Pipeline|Epilogue)|Gfx\w+|Sm90|Simulated|(Die|Stream|Ticket)\w+)\b")
CHECK = re.compile(r"\s*(QUILT_RULE|static_assert|inline constexpr QuantType|static constexpr bool kValid)")
# A public class has these members too, from a base in quilt::detail.
BASES = {
    "QuantGroupedGemmKernel": ("kernel/kernel_host.hpp", "KernelHost"),
    "TunedGemm": ("tuning/tuned_gemm.hpp", "PresetGemm"),
}
MACROS = ("QUILT_DEVICE", "QUILT_GLOBAL", "QUILT_GRID_CONSTANT", "QUILT_TRY")
INTRODUCTION = f"""\
# API reference

Generated from the headers by `tools/generate.py`. Include `<quilt/quilt.hpp>`; every name is in `namespace quilt`.

Later releases keep what this page lists, the macros {", ".join(f"`{name}`" for name in MACROS)},
and [a target's host members](own_kernel.md#the-target). Anything else may change: `quilt::detail`, other macros,
and the members of pipelines and epilogues. For Python, see `help(quilt_gemm)`.
"""


def public_headers() -> list[Path]:
    return [path for path in sorted(LIBRARY.rglob("*.hpp")) if "\nnamespace quilt {" in path.read_text()]


def _code(line: str) -> str:
    return re.sub(r'"(\\.|[^"\\])*"|//.*', "", line).rstrip()


def _statements(lines: list[str]) -> Iterator[list[str]]:
    """Cut lines into declarations, each with the comments before it."""
    statement: list[str] = []
    depth = 0
    for line in lines:
        statement.append(line)
        code = _code(line)
        depth += sum(map(code.count, "{(")) - sum(map(code.count, "})"))
        if depth == 0 and (code.endswith((";", "}", "public:", "private:")) or not line):
            yield statement
            statement = []


def _without_body(text: str) -> str:
    """Cut a function at the initializers or the brace that follow its parameters."""
    depth = 0
    for token in re.finditer(r"//.*|[(){}=;]|\s+: ", text):
        depth += (token[0] in ("(", "{")) - (token[0] in (")", "}"))
        head = text[: token.start()]
        opens = (token[0] == "{" and depth == 1) or (token[0].strip() == ":" and depth == 0)
        if opens and re.search(r"\)( const| noexcept)?\s*$", head) and "requires" not in head.splitlines()[-1]:
            return head.rstrip() + ";"
    return text


def _class_body(text: str, name: str) -> list[str]:
    found = re.search(rf"^class {name} {{\n(.*?)^}};", text, re.MULTILINE | re.DOTALL)
    return found[1].splitlines() if found else []


def _declarations(lines: list[str], visible: bool = True) -> Iterator[str]:
    for statement in _statements([line for line in lines if not re.match(r"\s*// NOLINT", line)]):
        text = re.sub(r"  // NOLINT.*|QUILT_NODISCARD ", "", "\n".join(statement))
        kind = re.search(r"^(struct|class) (?:alignas\(\d+\) )?(\w+)[^{;]*\{", text, re.MULTILINE)
        if text.strip() in ("public:", "private:"):
            visible = "public" in text
        elif not visible or CHECK.match("".join(map(_code, statement))):
            continue
        elif kind is None:
            yield re.sub(
                r" =\s[^;]*(detail::|Maps|Composition|NamedPresets|PresetParts)[^;]*;", " = ...;", _without_body(text)
            )
        else:
            head = re.sub(r"\s+: (public )?(detail::|T::Traits)[^{]*", " ", text[: kind.end()])
            body = text[kind.end() :].splitlines()[1:-1]
            members = [] if OPAQUE.search(kind[0]) else [*_declarations(body, kind[1] == "struct")]
            if base := BASES.get(kind[2]):
                members += ["", *_declarations(_class_body((LIBRARY / base[0]).read_text(), base[1]), False)]
            inside = "\n".join(members).strip("\n")
            label = "\n public:" * (kind[1] == "class")
            yield f"{head}{label}\n{inside}\n}};" if inside else head.removesuffix("{").rstrip() + ";"


def _section(path: Path) -> str:
    text = path.read_text()
    summary = re.sub(r"^// ", "", text.partition("\n#pragma once")[0], flags=re.MULTILINE)
    inside = text.partition("\nnamespace quilt {\n")[2].partition("}  // namespace quilt\n")[0]
    inside = re.sub(r"^namespace detail \{\n.*?^\}  // namespace detail\n", "", inside, flags=re.MULTILINE | re.DOTALL)
    code = re.sub(r"\n{3,}", "\n\n", "\n".join(_declarations(inside.splitlines()))).strip()
    code = code.replace("detail::Stack<Maps>", "StackedKarg").replace(
        "GroupList", "std::span<const QuantGroupedGemmHostArgs>"
    )
    summary = re.sub(r"\w+<\w+>", r"`\g<0>`", summary)
    return f"\n## {path.relative_to(LIBRARY)}\n\n{summary}\n\n```cpp\n{code}\n```\n"


def page() -> str:
    return INTRODUCTION + "".join(map(_section, public_headers()))


def names() -> set[str]:
    """The types, functions, constants and fields that the page declares."""
    code = "\n".join(map(_code, "".join(re.findall(r"```cpp\n(.*?)```", page(), re.DOTALL)).splitlines()))
    code = re.sub(r"^\s*template <.*?>\n", "", code, flags=re.MULTILINE | re.DOTALL)
    code = code.replace("alignas(16) ", "")
    called = re.findall(r"(\w+)\(", code)
    while (bare := re.sub(r"\([^()]*\)", " @", code)) != code:
        code = bare
    code = re.sub(r"= [^;]*;", ";", code)
    declared = re.findall(r"(?:struct|class|concept) (\w+)|(\w+)(?:\{.*\})? ?;|\b(k[A-Z]\w*)(?=,| ?\})", code)
    keywords = {"Order", "bool", "class", "const", "float", "noexcept", "operator", "requires", "span", "void"}
    return ({name for found in declared for name in found if name} | {*called, *MACROS}) - keywords
