"""Reads the shapes to time."""

import csv
from dataclasses import dataclass
from pathlib import Path

DEFAULT = Path(__file__).with_name("workloads.csv")
MOE_REGIMES = ("prefill", "batch", "decode")
_COLUMNS = ("name", "regime", "n", "k", "group_rows")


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


def read(path: Path) -> list[Workload]:
    """Raise ValueError, with the line and the cause, for anything but a CSV with the expected columns."""
    reader = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines(), restval="", skipinitialspace=True)
    reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or []]
    if missing := [name for name in _COLUMNS if name not in reader.fieldnames]:
        raise ValueError(f"{path}:1: the comma-separated header lacks {', '.join(missing)}")
    workloads = []
    for row in reader:
        name, regime, n, k, rows = cells = [row[column].strip() for column in _COLUMNS]
        if not any(cells):
            continue
        for column, numbers in (("n", [n]), ("k", [k]), ("group_rows", rows.split())):
            if not all(number.isdecimal() for number in numbers) or not any(map(int, numbers)):
                raise ValueError(f"{path}:{reader.line_num}: {column} ({row[column]!r}) must be whole and positive")
        if any(row.get(None, ())):
            raise ValueError(f"{path}:{reader.line_num}: more cells than columns; separate group_rows by spaces")
        top_k, counts = row.get("top_k", "").strip() or "0", tuple(map(int, rows.split()))
        if not top_k.isdecimal() or (int(top_k) and (sum(counts) % int(top_k) or int(n) % 2)):
            raise ValueError(f"{path}:{reader.line_num}: top_k ({top_k!r}) must divide the rows, and n then be even")
        workloads.append(Workload(name, regime.lower(), int(n), int(k), counts, int(top_k)))
    return workloads
