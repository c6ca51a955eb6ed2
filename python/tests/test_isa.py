import pytest

from isa import machine_code
from isa.chips import CHIPS

# A tile loop around a main loop, whose last block lies before its first, and a slow loop with a copy inside it.
LISTING = """
\ts_load_dword s0, s[0:1], 0x0 // 0000
<L0>:
\tv_mov_b32_e32 v0, 0
\ts_branch L2
<L1>:
\tv_add_u32_e32 v1, s2, v1
<L2>:
\tds_read_b128 v[4:7], v1
\tv_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]
\tbuffer_load_dwordx4 v[8:11], v2, s[4:7], s3 offen
\tv_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]
\ts_cbranch_scc1 L1
<L3>:
\tv_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]
<L4>:
\tglobal_load_ubyte v3, v[12:13], off
\ts_cbranch_scc1 L4
\ts_cbranch_scc0 L3
\ts_cbranch_vccz L0
\ts_endpgm
"""
KERNEL = machine_code.Resources(vector_registers=130, scalar_registers=9, lds_bytes=16384, scratch_bytes=0, threads=256)


def test_the_main_loop_is_the_innermost_with_matrix_instructions():
    counts = machine_code.count(machine_code.main_loop(LISTING))
    assert counts == {"matrix": 2, "vector": 1, "lds": 1, "global": 1, "scalar": 1}


def test_scratch_and_a_long_or_missing_loop_are_faults():
    loop = machine_code.main_loop(LISTING)
    assert list(machine_code.faults(KERNEL, loop, 2)) == []
    assert list(machine_code.faults(KERNEL, loop, 1.9)) == [
        "has 2.00 other instructions for each matrix instruction, over its 1.9"
    ]
    spilling = machine_code.Resources(130, 9, 16384, 12, 256)
    assert list(machine_code.faults(spilling, [], 2)) == ["uses 12 bytes of scratch", "has no matrix main loop"]


@pytest.mark.parametrize(("chip", "waves"), [("gfx942", 3), ("gfx1201", 10)])
def test_occupancy_follows_from_registers_and_lds(chip, waves):
    assert CHIPS[chip].waves_per_simd(KERNEL) == waves
