// Groups that each have a descriptor in device memory, at the start of the workspace.
#pragma once

#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// `Maps` is what a pipeline wants prepared on the host for each set of operands.
template <class Maps>
struct MappedDescriptor : QuantGemmTransKernelArg {
  Maps maps{};
};

template <class Maps>
using Descriptor = std::conditional_t<std::is_empty_v<Maps>, QuantGemmTransKernelArg, MappedDescriptor<Maps>>;

template <class T, class Maps>
class DescriptorGroups {
 public:
  static constexpr bool kMapsInGlobalMemory = true;

  QUILT_DEVICE DescriptorGroups(const void* workspace, int count)
      : descriptors_(static_cast<const Descriptor<Maps>*>(workspace)), count_(count) {}

  QUILT_DEVICE Group View(int group) const { return Load(group).group_karg; }
  QUILT_DEVICE const Maps& MapsOf(int group) const { return descriptors_[group].maps; }
  QUILT_DEVICE int LayerOf(Operand /*operand*/, int /*group*/) const { return 0; }
  QUILT_DEVICE Counters* counters() const { return Writable<Counters>(descriptors_ + count_); }
  QUILT_DEVICE std::byte* Partials(int group) const {
    return Writable<std::byte>(descriptors_) + Load(group).partials_offset;
  }

  // Finds the groups of ids that never decrease, by bisection, so a workgroup reads few descriptors.
  class Cursor {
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
      const bool past = id >= found.block_end;
      return {.group = group_,
              .first_id = past ? found.block_end : found.block_start,
              .rows = past ? 0 : static_cast<int>(found.group_karg.M),
              .columns = static_cast<int>(found.group_karg.N),
              .depth = static_cast<int>(found.group_karg.K),
              .k_batch = static_cast<int>(found.group_karg.k_batch)};
    }

   private:
    int group_ = 0;
  };

 private:
  // The compiler loads only the fields that are used.
  QUILT_DEVICE QuantGemmTransKernelArg Load(int group) const {
    return T::LoadConstant(static_cast<const QuantGemmTransKernelArg*>(descriptors_ + group));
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
