// Routing says which experts each token goes to.
#pragma once

#include "quilt/problem/validate.hpp"

namespace quilt {

// A slot is one choice of one token, and is numbered token * top_k + choice. All tables are packed, in device memory.
// A slot is skipped unless its id names an expert that is here; -1 and the number of experts are the usual ways.
struct Routing {
  const void* topk_ids = nullptr;       // for each slot: int32, or int64 if `int64_ids`
  const float* topk_weights = nullptr;  // for each slot
  std::int64_t tokens = 0;
  std::int64_t top_k = 0;
  std::int64_t experts = 0;  // on this device
  // If ids number the experts of all devices, this gives each one's number here, or -1.
  const std::int32_t* expert_map = nullptr;
  std::int64_t global_experts = 0;
  bool int64_ids = false;

  constexpr std::int64_t Slots() const { return tokens * top_k; }
};

namespace detail {

inline Status CheckSizes(const Routing& routing) {
  QUILT_TRY(CheckRange("tokens", routing.tokens, 0, kMaxExtent));
  QUILT_TRY(CheckRange("top_k", routing.top_k, 0, kMaxTopK));
  QUILT_TRY(CheckRange("tokens times top_k", routing.Slots(), 0, kMaxExtent));
  QUILT_TRY(CheckRange("experts", routing.experts, 0, kMaxGroups));
  return CheckRange("global_experts", routing.global_experts, 0, kMaxGroups);
}

template <class Permit>
Status CheckIds(const Routing& routing, Permit& permit) {
  if (routing.Slots() == 0) return {};
  const int size = routing.int64_ids ? 8 : 4;
  QUILT_TRY(CheckPointer("topk_ids", routing.topk_ids, size));
  permit.Add(routing.topk_ids, routing.Slots() * size);
  if (routing.expert_map == nullptr && routing.global_experts == 0) return {};
  QUILT_TRY(CheckRange("global_experts", routing.global_experts, 1, kMaxGroups));
  permit.Add(routing.expert_map, routing.global_experts * sizeof(std::int32_t));
  return CheckPointer("expert_map", routing.expert_map, sizeof(std::int32_t));
}

// Returns the experts of kCount slots, slot(0) and on, with routing.experts for one that is skipped. No load waits for
// another slot's.
template <class T, int kCount, class Slot>
QUILT_DEVICE Array<int, kCount> ExpertsOf(const Routing& routing, Slot slot) {
  const auto known = static_cast<unsigned>(routing.expert_map != nullptr ? routing.global_experts : routing.experts);
  const auto* const words = static_cast<const std::uint32_t*>(routing.topk_ids);
  Array<unsigned, kCount> ids;
  QUILT_UNROLL
  for (int i = 0; i < kCount; ++i)
    ids[i] = T::LoadGlobal(words + (std::int64_t{slot(i)} << (routing.int64_ids ? 1 : 0)));
  if (routing.int64_ids) {
    QUILT_UNROLL
    for (int i = 0; i < kCount; ++i)
      ids[i] = T::LoadGlobal(words + 2 * std::int64_t{slot(i)} + 1) == 0 ? ids[i] : known;
  }
  if (routing.expert_map != nullptr) {
    QUILT_UNROLL
    for (unsigned& id : ids) id = T::LoadGlobal(routing.expert_map + Min(id, known - 1)) | (id < known ? 0 : -1);
  }
  Array<int, kCount> experts;
  QUILT_UNROLL
  for (int i = 0; i < kCount; ++i) experts[i] = static_cast<int>(Min(ids[i], static_cast<unsigned>(routing.experts)));
  return experts;
}

}  // namespace detail
}  // namespace quilt
