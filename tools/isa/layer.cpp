// Every kernel of one whole layer. The tool defines the macros.
#include <quilt/quilt.hpp>

namespace quilt {

using T = QUILT_ISA_TARGET;
template class QUILT_ISA_LAYER<T, QUILT_ISA_TYPES>;

}  // namespace quilt
