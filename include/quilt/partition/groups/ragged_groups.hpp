// In a stack that is ragged along K, offsets give each group a stretch of one A and one B. Each has its own E.
#pragma once

#include "quilt/partition/groups/stacked_groups.hpp"

namespace quilt::detail {

// Offsets must be multiples of kMultiple, or they count as bad.
template <class T, class Maps, int kMultiple>
class RaggedGroups : public StackedGroups<T, Maps> {
 public:
  using StackedGroups<T, Maps>::StackedGroups;

  QUILT_DEVICE int UsedRows() const {
    const Group& first = this->stack().first;
    return this->template LastOffset<kMultiple>(static_cast<int>(first.K)) < 0 ? -1 : static_cast<int>(first.M);
  }

  // All groups have as many tiles, so an id's group is a quotient.
  class Cursor {
   public:
    constexpr explicit Cursor(bool finished = false) : finished_(finished ? 1 : 0) {}

    template <class CountIds>
    QUILT_DEVICE GroupSpan Seek(const RaggedGroups& groups, int id, CountIds count_ids) const {
      const Stack<Maps>& stack = groups.stack();
      if (finished_ != 0 || stack.count == 0) return {};
      GroupSpan span{.rows = static_cast<int>(stack.first.M), .columns = static_cast<int>(stack.first.N)};
      const int each = count_ids(span);
      span.group = T::Uniform(id / each);
      if (span.group >= stack.count) return {.first_id = stack.count * each};
      // The clamps keep accesses in bounds even if the table changes while the kernel runs.
      const auto end_of = [&](int group) QUILT_LAMBDA {
        return T::Uniform(Min(Max(T::LoadGlobal(stack.offsets + Max(group, 0)), 0), static_cast<int>(stack.first.K)));
      };
      const int before = end_of(span.group - 1);
      span.first_id = span.group * each;
      span.first_k = span.group == 0 ? 0 : before;
      span.depth = Max(end_of(span.group) - span.first_k, 0);
      return span;
    }

   private:
    int finished_;  // a lone bool would go through scratch
  };
};

}  // namespace quilt::detail
