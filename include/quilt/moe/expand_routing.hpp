// A batched layout and shared experts are both routings in disguise. This writes them out, for the rest of a layer.
#pragma once

#include "quilt/moe/moe_args.hpp"
#include "quilt/moe/row_grid.hpp"

namespace quilt::detail {

struct Expansion {
  Routing given;
  const std::int32_t* counts;
  const float* shared_weights;
  int shared_experts;
  std::int32_t* ids;
  float* weights;
};

template <class T>
QUILT_GLOBAL(kRowThreads)
void ExpandKernel(const Expansion args) {
  if constexpr (T::kCompiling) {
    const Routing& given = args.given;
    const int top_k = static_cast<int>(given.top_k);
    const int choices = top_k + args.shared_experts;
    for (int slot = T::WorkgroupId() * kRowThreads + T::ThreadId(); slot < given.tokens * choices;
         slot += T::WorkgroupCount() * kRowThreads) {
      const int token = slot / choices;
      const int shared = slot % choices - top_k;
      const int place = shared < 0 ? token * top_k + slot % choices : token * args.shared_experts + shared;
      int id = static_cast<int>(given.experts) + shared;
      if (args.counts != nullptr) {
        const auto capacity = static_cast<int>(given.tokens / given.experts);
        id = token % capacity < T::LoadGlobal(args.counts + token / capacity) ? token / capacity : -1;
      } else if (shared < 0) {
        id = ExpertsOf<T, 1>(given, [&](int /*index*/) QUILT_LAMBDA { return place; })[0];
        if (id == given.experts) id = -1;
      }
      const float* const weights = shared < 0 ? given.topk_weights : args.shared_weights;
      T::StoreGlobal(args.ids + slot, id);
      T::StoreGlobal(args.weights + slot, weights != nullptr ? T::LoadGlobal(weights + place) : 1);
    }
  }
}

// Returns the routing that the rest of a layer sees. If it is new, its tables are at `tables`, and take `bytes`.
inline Routing Expanded(const FusedMoeArgs& args, void* tables, std::size_t& bytes) {
  bytes = 0;
  if (args.counts == nullptr && args.shared_experts == 0) return args.routing;
  Routing routing{tables, nullptr, args.routing.tokens, args.routing.top_k + args.shared_experts,
                  args.routing.experts + args.shared_experts};
  bytes = 2 * RoundUp(routing.Slots() * sizeof(float), 256);
  if (tables != nullptr)
    routing.topk_weights = reinterpret_cast<const float*>(static_cast<std::byte*>(tables) + bytes / 2);
  return routing;
}

template <class T>
Status Expand(const FusedMoeArgs& args, const Routing& to, const SmallLaunch<T>& launch) {
  const Expansion expansion{args.routing,
                            args.counts,
                            args.shared_weights,
                            static_cast<int>(args.shared_experts),
                            static_cast<std::int32_t*>(const_cast<void*>(to.topk_ids)),
                            const_cast<float*>(to.topk_weights)};
  return launch(ExpandKernel<T>, CeilDiv(to.Slots(), kRowThreads), kRowThreads, expansion);
}

}  // namespace quilt::detail
