// These small kernels set up a workspace. Unlike a copy from the host, they neither synchronize nor leave a captured
// graph pointing at host memory.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

inline constexpr int kSetupThreads = 256;

template <class T>
struct Parcel {
  Array<Chunk, T::kMaxArgumentBytes / kChunkBytes> chunks;
  int count;
};

// Writes its own argument to device memory.
template <class T>
QUILT_GLOBAL(kSetupThreads)
void UploadKernel(QUILT_GRID_CONSTANT const Parcel<T> parcel, Chunk* to) {
  if constexpr (T::kCompiling) {
    for (int i = T::ThreadId(); i < parcel.count; i += kSetupThreads) T::StoreGlobal(to + i, parcel.chunks[i]);
  }
}

// The GEMM needs its counters only after its first tile, so it may start while this runs.
template <class T>
QUILT_GLOBAL(kSetupThreads)
void ClearKernel(Chunk* to, std::size_t count) {
  if constexpr (T::kCompiling) {
    T::ReleaseSuccessor();
    const std::size_t threads = T::WorkgroupCount() * kSetupThreads;
    for (std::size_t i = T::WorkgroupId() * kSetupThreads + T::ThreadId(); i < count; i += threads)
      T::StoreGlobal(to + i, Chunk{});
  }
}

template <class T>
Status Clear(std::byte* to, std::size_t bytes, typename T::Stream stream) {
  if (bytes == 0) return {};
  const std::size_t chunks = bytes / kChunkBytes;
  const int workgroups = static_cast<int>(Min<std::size_t>(CeilDiv(chunks, 4 * kSetupThreads), 64));
  return T::Launch(ClearKernel<T>, {workgroups, kSetupThreads, stream}, reinterpret_cast<Chunk*>(to), chunks);
}

// Sends records to consecutive device memory, as many at a time as a kernel's arguments hold.
template <class T>
class Uploader {
 public:
  Uploader(void* to, typename T::Stream stream) : to_(static_cast<Chunk*>(to)), stream_(stream) {}

  template <class Record>
  Status Add(const Record& record) {
    constexpr int kChunks = sizeof(Record) / kChunkBytes;
    if (parcel_.count + kChunks > std::ssize(parcel_.chunks)) QUILT_TRY(Flush());
    std::memcpy(&parcel_.chunks[parcel_.count], &record, sizeof(Record));
    parcel_.count += kChunks;
    return {};
  }

  Status Flush() {
    if (parcel_.count != 0) QUILT_TRY(T::Launch(UploadKernel<T>, {1, kSetupThreads, stream_}, parcel_, to_));
    to_ += std::exchange(parcel_.count, 0);
    return {};
  }

 private:
  Parcel<T> parcel_{};
  Chunk* to_;
  typename T::Stream stream_;
};

}  // namespace quilt::detail
