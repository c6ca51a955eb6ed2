// In a list, each group has a descriptor in device memory, at the start of the workspace.
#pragma once

#include "quilt/partition/groups/block_reader.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// `Maps` is what a pipeline wants prepared on the host for each set of operands.
template <class Maps>
struct MappedDescriptor : QuantGemmTransKernelArg {
  Maps maps{};
};

template <class Maps>
using Descriptor = std::conditional_t<std::is_empty_v<Maps>, QuantGemmTransKernelArg, MappedDescriptor<Maps>>;

// Launch uploads its own descriptors, which are kFromHost. Those of a caller's kernel may have been written or edited
// on the device, so their strides may be 0 and their ranges of ids are not trusted.
template <class Composition, bool kFromHost>
class DescriptorGroups {
  using Problem = typename Composition::Problem;
  using T = typename Problem::Target;
  using Maps = typename Composition::Pipeline::Maps;

 public:
  static constexpr bool kMapsInGlobalMemory = true;

  QUILT_DEVICE DescriptorGroups(const void* workspace, int count)
      : descriptors_(static_cast<const Descriptor<Maps>*>(workspace)), count_(count) {}

  QUILT_DEVICE Group View(int group) const {
    constexpr GemmFormat kFormat = Composition::kFormat;
    if constexpr (kFromHost) return Load(group).group_karg;
    return WithDefaultStrides(kFormat, Load(group).group_karg);
  }
  QUILT_DEVICE const Maps& MapsOf(int group) const { return descriptors_[group].maps; }
  QUILT_DEVICE int LayerOf(Operand /*operand*/, int /*group*/) const { return 0; }
  QUILT_DEVICE static Pending pending() { return Pending::kNothing; }
  QUILT_DEVICE Counters* counters() const { return Writable<Counters>(descriptors_ + count_); }
  QUILT_DEVICE std::byte* Partials(int group) const {
    return Writable<std::byte>(descriptors_) + Load(group).partials_offset;
  }

  // Finds the groups of ids that never decrease by bisection, so a workgroup reads few descriptors.
  class Bisector {
   public:
    template <class CountIds>
    QUILT_DEVICE GroupSpan Seek(const DescriptorGroups& groups, int id, CountIds /*count_ids*/) {
      if (groups.count_ == 0) return {};
      if (id >= groups.Load(group_).block_end) {
        for (int last = groups.count_ - 1; group_ < last;) {
          const int middle = (group_ + last) / 2;
          if (id < groups.Load(middle).block_end) {
            last = middle;
          } else {
            group_ = middle + 1;
          }
        }
      }
      const QuantGemmTransKernelArg found = groups.Load(group_);
      GroupSpan span = SpanOf(found);
      span.group = group_;
      span.first_id = id < found.block_end ? found.block_start : found.block_end;
      if (id >= found.block_end) span.rows = 0;
      return span;
    }

   private:
    int group_ = 0;
  };

  // Finds them by counting tiles. A whole wave calls it, and looks at one group a lane.
  class Scanner {
   public:
    template <class CountIds>
    QUILT_DEVICE GroupSpan Seek(const DescriptorGroups& groups, int id, CountIds count_ids) {
      if (groups.count_ == 0) return {};
      while (id >= window_end_id_) {
        if (window_ + kLanes >= groups.count_) {
          const GroupSpan last = SpanOf(groups.Load(groups.count_ - 1));
          return {.first_id = window_end_id_, .depth = last.depth, .k_batch = last.k_batch};
        }
        window_ += kLanes;
        const int mine = window_ + T::LaneId();
        const int ids = mine < groups.count_ ? count_ids(SpanOf(groups.LoadSizes(mine))) : 0;
        end_id_ = window_end_id_ + ScanLanes<T>(ids, [](int a, int b) { return a + b; });
        window_end_id_ = T::Uniform(T::Shuffle(end_id_, kLanes - 1));
      }
      const int lane = T::CountLanes(end_id_ <= id);
      GroupSpan span = SpanOf(groups.Load(window_ + lane));
      span.group = window_ + lane;
      span.first_id = T::Uniform(T::Shuffle(end_id_, lane)) - count_ids(span);
      return span;
    }

   private:
    static constexpr int kLanes = T::kWaveSize;

    int window_ = -kLanes;  // lane 0's group
    int window_end_id_ = 0;
    int end_id_ = 0;  // of this lane's group
  };

  using Cursor = std::conditional_t<kFromHost, Bisector, Scanner>;

 private:
  // The compiler loads only the fields that are used.
  QUILT_DEVICE QuantGemmTransKernelArg Load(int group) const {
    return T::LoadConstant(static_cast<const QuantGemmTransKernelArg*>(descriptors_ + group));
  }

  // Loads one lane's sizes, and traps where the host would have refused them.
  QUILT_DEVICE QuantGemmTransKernelArg LoadSizes(int index) const {
    const QuantGemmTransKernelArg sizes = Load(index);
    const Group& group = sizes.group_karg;
    const auto fits = [&](std::int64_t size, bool padded, int tile) QUILT_LAMBDA {
      return size >= 0 && size <= kMaxExtent && (padded || size % tile == 0 || group.M == 0 || group.N == 0);
    };
    // Only MakeKargs can encode tensor maps.
    if (sizes.partials_offset < (std::is_empty_v<Maps> ? 0 : 1) ||
        !fits(group.M, Problem::kOptions.pad_m, Problem::kTileM) ||
        !fits(group.N, Problem::kOptions.pad_n, Problem::kTileN) ||
        !fits(group.K, Problem::kOptions.pad_k, Problem::kTileK) || !fits(group.k_batch, true, 1))
      T::Trap();
    return sizes;
  }

  QUILT_DEVICE static GroupSpan SpanOf(const QuantGemmTransKernelArg& descriptor) {
    const Group& group = descriptor.group_karg;
    return {.rows = static_cast<int>(group.M),
            .columns = static_cast<int>(group.N),
            .depth = static_cast<int>(group.K),
            .k_batch = kFromHost || descriptor.partials_offset != 0 ? static_cast<int>(group.k_batch) : 1};
  }

  // Only the descriptors are constant; the workspace after them is not.
  template <class Value>
  QUILT_DEVICE static Value* Writable(const void* pointer) {
    return static_cast<Value*>(const_cast<void*>(pointer));
  }

  const Descriptor<Maps>* descriptors_;
  int count_;
};

}  // namespace quilt::detail
