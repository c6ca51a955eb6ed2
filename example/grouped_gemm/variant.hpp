// One compiled kernel of the example. The build writes files that call Register for those it wants.
#pragma once

#include <quilt/quilt.hpp>

#include <map>
#include <span>
#include <string>
#include <tuple>

namespace example {

using Groups = std::span<const quilt::QuantGroupedGemmHostArgs>;
using AnyTarget = QUILT_EXAMPLE_TARGET;  // all targets of a build share their memory

struct Variant {
  std::string name;
  quilt::GemmFormat format;
  quilt::Status (*check_device)();
  std::size_t (*workspace_size)(Groups);
  quilt::Status (*launch)(Groups, quilt::Workspace, AnyTarget::Stream, const quilt::LaunchOptions&);
};

// By target-pipeline-scheduler-prec-out-quant_mode-layouts.
inline std::map<std::string, Variant>& Variants() {
  static std::map<std::string, Variant> variants;
  return variants;
}

enum class Pipe : std::uint8_t { kMem, kCompV3, kCompV4, kPingPong, kSpecialized };

// A step is 128 bytes of A.
constexpr quilt::TileShape ShapeFor(Pipe pipe, int wave_size, int a_bytes) {
  const int k = 128 / a_bytes;
  if (pipe == Pipe::kMem) return {{32, 128, k}, {1, 4, 1}};
  if (pipe == Pipe::kSpecialized) return {{256, 128, k}, {4, 2, 1}};
  if (pipe == Pipe::kPingPong) return {{128, 64, k}, {4, 2, 1}};
  return {{128, pipe == Pipe::kCompV4 ? 64 : 128, k}, {128 / wave_size, 2, 1}};
}

template <class T, Pipe kPipe, quilt::Scheduler kScheduler, class A, class B, class C, quilt::QuantType kQuant,
          quilt::Layout kALayout, quilt::Layout kBLayout, quilt::Layout kCLayout>
bool Register(const char* key) {
  using Problem = quilt::GemmProblem<T, A, B, C, ShapeFor(kPipe, T::kWaveSize, sizeof(A)),
                                     quilt::GemmOptions{kALayout, kBLayout, kCLayout}>;
  using Pipelines = std::tuple<quilt::MemPipeline<Problem, kScheduler>, quilt::CompV3Pipeline<Problem, kScheduler>,
                               quilt::CompV4Pipeline<Problem, kScheduler>, quilt::PingPongPipeline<Problem>,
                               quilt::WarpSpecializedPipeline<Problem>>;
  using Kernel = quilt::QuantGroupedGemmKernel<quilt::TicketTilePartitioner<Problem>,
                                               std::tuple_element_t<static_cast<int>(kPipe), Pipelines>,
                                               quilt::CShuffleEpilogue<Problem>, kQuant>;
  Variants()[key] =
      Variant{Kernel::GetName(), Kernel::kFormat, T::CheckDevice, Kernel::GetWorkSpaceSize, quilt::Launch<Kernel>};
  return true;
}

}  // namespace example
