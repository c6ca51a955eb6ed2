// With very few tokens, each slot is a group of one row, whose B is its expert's. Then nothing need be sorted.
#pragma once

#include "quilt/kernel/launch.hpp"
#include "quilt/moe/routing.hpp"

namespace quilt::detail {

// Each workgroup has one tile. Slot s takes row s / slots_per_row of A, and gives row s of E.
template <class Maps>
struct SlotStack {
  Stack<Maps> stack;
  Routing routing;
  unsigned tiles;  // of a slot
  unsigned slots_per_row;
  int a_bytes;  // of an element
  int e_bytes;
  int pre_bytes;
};

template <class T, class Maps>
class SlotGroups {
 public:
  static constexpr bool kMapsInGlobalMemory = false;

  QUILT_DEVICE explicit SlotGroups(const SlotStack<Maps>& slots)
      : slots_(slots), slot_(T::WorkgroupId() / slots.tiles) {}

  QUILT_DEVICE Group View(int expert) const {
    Group view = ViewOf(slots_.stack, expert);
    view.a_ptr =
        static_cast<const std::byte*>(view.a_ptr) + slot_ / slots_.slots_per_row * view.stride_A * slots_.a_bytes;
    view.e_ptr = static_cast<std::byte*>(view.e_ptr) + slot_ * view.stride_E * slots_.e_bytes;
    view.ids.ptr = nullptr;
    if (view.fusion.weights_ptr != nullptr) view.fusion.weights_ptr += slot_;
    if (view.fusion.pre_ptr != nullptr)
      view.fusion.pre_ptr =
          static_cast<std::byte*>(view.fusion.pre_ptr) + slot_ * view.fusion.stride_pre * slots_.pre_bytes;
    return view;
  }
  QUILT_DEVICE static Counters* counters() { return nullptr; }

  struct Cursor {
    template <class CountIds>
    QUILT_DEVICE GroupSpan Seek(const SlotGroups& groups, int /*id*/, CountIds /*count_ids*/) const {
      const SlotStack<Maps>& slots = groups.slots_;
      const int expert =
          T::Uniform(ExpertsOf<T, 1>(slots.routing, [&](int /*index*/) QUILT_LAMBDA { return groups.slot_; })[0]);
      return {.group = expert,
              .first_id = static_cast<int>(groups.slot_ * slots.tiles),
              .rows = expert < slots.routing.experts ? 1 : 0,
              .columns = static_cast<int>(slots.stack.first.N),
              .depth = static_cast<int>(slots.stack.first.K)};
    }
  };

 private:
  const SlotStack<Maps>& slots_;
  unsigned slot_;
};

template <class Composition, class T, class Maps, class Role>
QUILT_DEVICE auto Begin(Composition /*parts*/, const SlotGroups<T, Maps>& /*groups*/, const Role& /*role*/) {
  T::ReleaseSuccessor();
  return typename SlotGroups<T, Maps>::Cursor{};
}

template <class Kernel>
QUILT_GLOBAL_RESIDENT(Kernel::kBlockSize, Kernel::Target::kWaveSize, Kernel::Problem::kShape.resident)
void SlotEntry(QUILT_GRID_CONSTANT const SlotStack<typename Kernel::Pipeline::Maps> slots) {
  Kernel{}(Over<SlotGroups<typename Kernel::Target, typename Kernel::Pipeline::Maps>>{}, slots);
}

}  // namespace quilt::detail
