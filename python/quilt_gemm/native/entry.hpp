// All the libraries share this. quilt_gemm/_library.py mirrors these structs.
#pragma once

#include <quilt/kernel/reorder_a.hpp>
#include <quilt/target/amdgpu/targets.hpp>
#include <quilt/target/nvptx/sm90.hpp>
#include <quilt/tuning/tuned_gemm.hpp>
#if !QUILT_GPU_COMPILER
#include <quilt/target/sim/simulated.hpp>
#endif

#include <atomic>
#include <cstdint>
#include <exception>
#include <string>
#include <utility>

namespace quilt_python {

struct Strides {
  std::int64_t stride;
  std::int64_t group_stride;
  std::int64_t transposed;  // for scales: K is not the contiguous dimension
};

// The simulator shares this with the thread that watches it.
struct Progress {
  std::int64_t bytes_written;
  std::int64_t stop;
};

// The addresses of every call start with these.
template <class T>
struct Context {
  typename T::Stream stream;
  quilt::Workspace workspace;
  Progress* progress;
};

inline quilt::ScaleBlock BlockOf(std::int64_t block, std::int64_t type) {
  return {block != 0 ? 1 : 0, static_cast<int>(block), static_cast<quilt::DataType>(type)};
}

// The presets are compiled in several files at once. Each file stores the launchers of its own here.
template <class Kernel>
inline quilt::Status (*launcher)(const quilt::StackedGemmHostArgs&, quilt::Workspace, typename Kernel::Target::Stream,
                                 const quilt::LaunchOptions&, quilt::detail::Context) = nullptr;

// Compiles every kFiles-th preset of the product, from the kFile-th.
template <class Gemm, int kFile, int kFiles>
void CompilePresets() {
  if constexpr (kFile < Gemm::kPresets.size()) {
    using Kernel = typename Gemm::template Kernel<kFile>;
    launcher<Kernel> = quilt::detail::Launcher<Kernel>::Start;
    CompilePresets<Gemm, kFile + kFiles, kFiles>();
  }
}

inline thread_local std::string message;
inline quilt::MeasuredChoices measured;

inline int Report(const quilt::Status& status) {
  if (!status) message = status.message();
  return static_cast<int>(status.code());
}

template <class T, class Gemm>
std::string DescribePresets() {
  std::string lines;
  for (const quilt::Preset& preset : Gemm::kPresets) {
    const quilt::Extent block = preset.shape.block;
    lines += quilt::detail::Concat(preset.name, " ", T::kName, " ", preset.pipeline, " ", block.m, "x", block.n, "x",
                                   block.k, "\n");
  }
  return lines;
}

// A library with no presets and no workspace starts from this.
struct SmallEntry {
  template <int kFile, int kFiles>
  static void Compile() {}
  static std::string Presets() { return {}; }
  template <class Call, class Addresses>
  static std::size_t WorkspaceBytes(const Call& /*call*/, const Addresses& /*at*/) {
    return 0;
  }
};

// Returns a StatusCode, and leaves its message for quilt_message.
template <class Entry>
int Run(const void* call, const void* addresses) {
  const auto& at = *static_cast<const typename Entry::Addresses*>(addresses);
#if !QUILT_GPU_COMPILER
  static thread_local Progress* progress = nullptr;
  progress = at.context.progress;
  quilt::Simulator::counts = {};
  quilt::Simulator::options.keep_going = [] {
    std::atomic_ref(progress->bytes_written)
        .store(quilt::Simulator::counts.global_bytes_written, std::memory_order_relaxed);
    return std::atomic_ref(progress->stop).load(std::memory_order_relaxed) == 0;
  };
#endif
  quilt::Status status;
  try {
    status = Entry::Launch(*static_cast<const typename Entry::Call*>(call), at);
  } catch (const std::exception& error) {
    status = {quilt::StatusCode::kRuntimeError, error.what()};
  }
  return Report(status);
}

}  // namespace quilt_python

template <class Kernel>
  requires(Kernel::kBlockSize > 0)
struct quilt::detail::PresetLauncher<Kernel> {
  template <class... Arguments>
  static Status Start(const Arguments&... arguments) {
    return quilt_python::launcher<Kernel>(arguments...);
  }
};

#define QUILT_VISIBLE extern "C" __attribute__((visibility("default")))

// NOLINTBEGIN(bugprone-macro-parentheses)
#define QUILT_EXPORT(Entry)                                                                  \
  QUILT_VISIBLE std::size_t quilt_workspace_bytes(const void* call, const void* addresses) { \
    return Entry::WorkspaceBytes(*static_cast<const Entry::Call*>(call),                     \
                                 *static_cast<const Entry::Addresses*>(addresses));          \
  }                                                                                          \
  QUILT_VISIBLE int quilt_run(const void* call, const void* addresses) {                     \
    return quilt_python::Run<Entry>(call, addresses);                                        \
  }                                                                                          \
  QUILT_VISIBLE int quilt_follow(const char* text, std::size_t bytes) {                      \
    return quilt_python::Report(quilt_python::measured.Read({text, bytes}));                 \
  }                                                                                          \
  QUILT_VISIBLE const char* quilt_message() { return quilt_python::message.c_str(); }        \
  QUILT_VISIBLE const char* quilt_presets() { return (quilt_python::message = Entry::Presets()).c_str(); }
// NOLINTEND(bugprone-macro-parentheses)
