// The benchmark's own kernels take their arguments from Python in this form.
#pragma once

#include <quilt/quilt.hpp>

#include <cstdio>

// `at` has A, B, E, the scales of A and B, the offsets and a workspace. `sizes` has the groups, M, N, K and the
// workspace's bytes. `launch` takes a stack and a workspace.
template <class Launch>
bool RunStack(void* const* at, const std::int64_t* sizes, Launch launch) {
  const quilt::StackedGemmHostArgs stack{{at[0], at[1], at[2], at[3], at[4], 0, sizes[1], sizes[2], sizes[3]},
                                         sizes[0],
                                         static_cast<std::int32_t*>(at[5])};
  const quilt::Status status = launch(stack, quilt::Workspace{at[6], static_cast<std::size_t>(sizes[4])});
  if (!status) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status;
}
