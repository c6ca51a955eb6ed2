"""What bounds occupancy on each chip, from AMD's ISA manuals."""

from dataclasses import dataclass

from isa.machine_code import Resources


@dataclass(frozen=True)
class Chip:
    wave_size: int
    registers: int  # of a lane of a SIMD
    granule: int
    most_waves: int
    lds_kib: int  # of four SIMDs

    def waves_per_simd(self, kernel: Resources) -> float:
        waves = kernel.threads // self.wave_size
        by_registers = min(
            self.registers // (-(-kernel.vector_registers // self.granule) * self.granule), self.most_waves
        )
        return min(4 * by_registers // waves, self.lds_kib * 1024 // kernel.lds_bytes) * waves / 4


CHIPS = {
    "gfx90a": Chip(64, 512, 8, 8, 64),
    "gfx942": Chip(64, 512, 8, 8, 64),
    "gfx950": Chip(64, 512, 8, 8, 160),
    "gfx1100": Chip(32, 1536, 24, 16, 128),
    "gfx1201": Chip(32, 1536, 24, 16, 128),
    "gfx1250": Chip(32, 1024, 16, 16, 320),
}
