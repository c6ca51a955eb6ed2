// Force-included when a recent clang builds the examples and tests with the headers of HIP 5.2 (Debian 12) and no
// device libraries. The library itself needs none of this.
#pragma once

// The headers expect a macro that clang no longer defines.
#if defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
