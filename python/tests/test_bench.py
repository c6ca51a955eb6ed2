import dataclasses

import pytest

from bench import contenders, four_bit, timing, workloads
from bench.problem import MODES, Problem

SMALL = workloads.Workload("small", "decode", 136, 288, (3, 0, 20))
HEADER = "name,regime,n,k,group_rows\n"


@pytest.mark.parametrize("mode", MODES + four_bit.MODES)
def test_the_check_passes_quilt_and_fails_a_wrong_row(device, mode):
    kind, field = (Problem, contenders) if mode in MODES else (four_bit.FourBitProblem, four_bit)
    problem = kind(SMALL, mode, device)
    (ours,) = field.quilt(problem)
    timing.check(problem, ours)
    for factor in (1.02, float("nan")):

        def spoiled(factor=factor):
            result = ours.run()
            result[4] *= factor
            return result

        with pytest.raises(ArithmeticError, match="quilt is wrong on small"):
            timing.check(problem, dataclasses.replace(ours, run=spoiled))


def test_the_workloads_have_eighteen_moe_rows():
    rows = workloads.read(workloads.DEFAULT)
    assert sum(row.regime in workloads.MOE_REGIMES for row in rows) == 18
    assert round(rows[0].floor_us(1)) == 621


def test_a_csv_from_a_spreadsheet_reads_the_same(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes(b'\xef\xbb\xbfName,Regime,N,K,group_rows,\r\n"small",Decode, 136,288,3 0 20,\r\n,,,,,\r\n')
    assert workloads.read(path) == [SMALL]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;regime;n;k;group_rows\n", ":1: the comma-separated header lacks"),
        (HEADER + "a,dense,8,8,1\nb,dense,1.5,8,1\n", r":3: n \('1.5'\)"),
        (HEADER + "a,dense,8,8\n", ":2: group_rows"),
        (HEADER + "a,dense,8,8,1,2,3\n", ":2: more cells than columns"),
    ],
)
def test_a_bad_csv_gets_its_line_and_cause(tmp_path, text, message):
    path = tmp_path / "rows.csv"
    path.write_text(text)
    with pytest.raises(ValueError, match=message):
        workloads.read(path)
