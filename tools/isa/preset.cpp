// One preset's entry point for a stack of groups. The tool defines the macros.
#include <quilt/target/amdgpu/targets.hpp>
#include <quilt/tuning/tuned_gemm.hpp>

namespace quilt {

using T = QUILT_ISA_TARGET;
using Tuned = QUILT_ISA_GEMM<T, QUILT_ISA_TYPES>;
using Kernel = Tuned::Kernel<QUILT_ISA_INDEX>;
static_assert(Tuned::kPresets[QUILT_ISA_INDEX].name == QUILT_ISA_NAME);

template __global__ void detail::StackEntry<Kernel>(const Kernel::StackedKarg, void*);

}  // namespace quilt
