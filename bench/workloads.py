"""Reads the shapes to time."""

import csv
import io
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

DEFAULT = Path(__file__).with_name("workloads.csv")
MOE_REGIMES = ("prefill", "batch", "decode")
_COLUMNS = ("n", "k", "group_rows")  # a file may also have name, regime and top_k
_MOST = 1 << 30


@dataclass(frozen=True)
class Workload:
    name: str
    regime: str
    n: int
    k: int
    rows: tuple[int, ...]
    top_k: int = 0  # if the row is the first product of a layer

    def floor_us(self, element_bytes: int, weight_bytes: float | None = None) -> float:
        """The larger of the least bytes at 3.1 TB/s and the operations at an H100's best measured rate."""
        m, used = sum(self.rows), sum(rows > 0 for rows in self.rows)
        moved = (m * element_bytes + used * self.n * (weight_bytes or element_bytes)) * self.k + 2 * m * self.n
        return max(moved / 3.1e6, 2 * m * self.n * self.k * element_bytes / 1550e6)


def parse(cells: Mapping[str, str]) -> Workload:
    """Raise ValueError with the column and the cause."""

    def numbers(column: str, many: bool = False) -> tuple[int, ...]:
        words = [word.removesuffix(".0") for word in cells[column].split()]
        if not all(re.fullmatch(r"[0-9]{1,10}", word) for word in words) or (len(words) > 1 and not many):
            raise ValueError(f"{column} ({cells[column]!r}) must be whole and positive, in plain digits")
        if not 0 < sum(map(int, words)) <= _MOST:
            raise ValueError(f"{column} ({cells[column]!r}) must come to between 1 and {_MOST}")
        return tuple(map(int, words))

    (n,), (k,), rows = numbers("n"), numbers("k"), numbers("group_rows", many=True)
    (top_k,) = numbers("top_k") if cells.get("top_k") else (0,)
    if top_k and (sum(rows) % top_k or n % 2):
        raise ValueError(f"top_k ({top_k}) must divide the sum of group_rows, and n must then be even")
    name = " ".join(cells.get("name", "").split()) or f"{len(rows)}x{n}x{k}_{sum(rows)}_rows"
    if not name.isprintable():
        raise ValueError(f"name ({name!r}) has a character that cannot be printed")
    return Workload(name, cells.get("regime", "").lower() or "other", n, k, rows, top_k)


def _find_header(text: str) -> tuple[int, str]:
    """Return the first line that names the most columns, and its delimiter. A title or "sep=" may come before it."""

    def named(place: tuple[int, str]) -> int:
        cells = lines[place[0] - 1].lower().split(place[1])
        return len({cell.strip().strip('"').strip() for cell in cells} & set(_COLUMNS))

    lines = io.StringIO(text, newline="").readlines() or [""]
    return max(itertools.product(range(1, len(lines) + 1), ",;\t|"), key=named)


def read(path: Path) -> list[Workload]:
    """Take a CSV as spreadsheets save it. Raise ValueError, with the line and the cause, for anything else."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # only a name holds anything but ASCII
    header_line, delimiter = _find_header(text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = (cells for cells in ([cell.strip() for cell in line] for line in reader) if any(cells))
    workloads = []
    try:
        header = [name.lower() for name in next((cells for cells in lines if reader.line_num >= header_line), [])]
        if wrong := [name for name in _COLUMNS if header.count(name) != 1]:
            raise ValueError(f"the header must name each of {', '.join(wrong)} once, in UTF-8 text")
        for cells in lines:
            if any(cell and not name for name, cell in itertools.zip_longest(header, cells)):
                raise ValueError("more cells than columns; separate group_rows by spaces")
            workloads.append(parse(dict(itertools.zip_longest(header, cells, fillvalue=""))))
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}:{max(reader.line_num, 1)}: {error}") from None
    return workloads
