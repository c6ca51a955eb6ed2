import pytest

from isa import hazards, machine_code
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
    assert [*machine_code.loop_faults(loop, 2), *hazards.scratch([KERNEL])] == []
    assert list(machine_code.loop_faults(loop, 1.9)) == [
        "has 2.00 other instructions for each matrix instruction, over its 1.9"
    ]
    assert list(machine_code.loop_faults([], 2)) == ["has no matrix main loop"]
    spilling = machine_code.Resources(130, 9, 16384, 12, 256)
    assert list(hazards.scratch([KERNEL, spilling])) == ["uses 12 bytes of scratch"]


def listing_of(code):
    lines = (line if line.endswith(":") else f"\t{line}" for line in code.split("; "))
    return "\n".join(["<kernel>:", *lines, "\ts_endpgm"])


@pytest.mark.parametrize(
    ("code", "waited"),
    [
        ("ds_read_b32 v0, v1; s_barrier", False),
        ("ds_read_b32 v0, v1; s_waitcnt vmcnt(0); s_barrier", False),
        ("ds_write_b32 v0, v1; s_waitcnt vmcnt(2) lgkmcnt(0); s_barrier", True),
        ("ds_load_b32 v0, v1; ds_load_b32 v2, v1; s_wait_dscnt 0x1; s_barrier_signal -1", False),
        ("ds_load_b32 v0, v1; ds_bpermute_b32 v2, v1, v3; s_wait_dscnt 0x1; s_barrier_signal -1", True),
        ("ds_load_b32 v0, v1; s_wait_loadcnt_dscnt 0x300; s_barrier_signal -1", True),
        ("ds_load_b32 v0, v1; s_wait_loadcnt_dscnt 0x1; s_barrier_signal -1", False),
        ("<L0>:; s_barrier; ds_read_b32 v0, v1; s_cbranch_scc1 L0", False),
        ("ds_read_b32 v0, v1; s_cbranch_scc1 L0; s_waitcnt lgkmcnt(0); <L0>:; s_barrier", False),
    ],
)
def test_an_access_to_lds_must_be_waited_for_on_every_path_to_a_barrier(code, waited):
    expected = [] if waited else ["reaches 1 of its barriers with an access to LDS in flight"]
    assert list(hazards.in_listing(listing_of(code))) == expected


@pytest.mark.parametrize("scales", ["v8, v9", "s33/*Invalid register, operand has 'VGPR_32'*/, v9", "v8, 1.0"])
def test_a_scale_must_be_in_a_vector_register(scales):
    code = f"v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:15], v[0:3], {scales} op_sel_hi:[0,0,0] cbsz:4"
    assert len(list(hazards.in_listing(listing_of(code)))) == (scales != "v8, v9")


def test_flags_may_pack_arithmetic_but_not_change_it():
    plain = "v_fmac_f32_e32 v0, v1, v2\nv_fma_f32 v3, v1, v2, v3"
    assert list(hazards.changed_arithmetic(plain, "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1]")) == []
    split = "v_fma_f32 v3, v1, v2, v3\nv_mul_f32_e32 v4, v1, v2\nv_add_f32_e32 v0, v0, v4"
    assert list(hazards.changed_arithmetic(plain, split)) == ["has other floating-point arithmetic: add 0 to 1"]
    factored = "v_add_f32_e32 v0, v0, v3\nv_mul_f32_e32 v0, v1, v2"
    assert list(hazards.changed_arithmetic(plain, factored)) == [
        "has other floating-point arithmetic: add 0 to 1, mul 2 to 1"
    ]


@pytest.mark.parametrize(("chip", "waves"), [("gfx942", 3), ("gfx1201", 10)])
def test_occupancy_follows_from_registers_and_lds(chip, waves):
    assert CHIPS[chip].waves_per_simd(KERNEL) == waves
