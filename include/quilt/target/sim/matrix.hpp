// Executes matrix instructions from the vendors' lane maps. It knows nothing of the kernel's own atoms.
#pragma once

#include "quilt/target/sim/amd_lane_maps.hpp"
#include "quilt/target/sim/fault.hpp"

namespace quilt::detail::sim {

// One lane brings these to a matrix instruction.
struct MatrixRegisters {
  const void* first;
  const void* second;
  void* acc;
  std::uint32_t positions = 0;
};

// Sums of 8-bit integers over this depth are exact in float.
inline constexpr int kMaxInstructionDepth = 128;

class MatrixInstruction {
 public:
  using Operand = std::array<float, std::size_t{16} * kMaxInstructionDepth>;

  MatrixInstruction(std::string_view family, DataType type) : type_(type), size_(SizeOf(type)) {
    for (const std::vector<LaneMaps>& vendor : {AmdLaneMaps(), NewerAmdLaneMaps(), PtxLaneMaps()}) {
      for (const LaneMaps& maps : vendor) {
        if (maps.family != family || maps.element_bytes != size_) continue;
        first_ = maps.first.Expand();
        second_ = maps.second.Expand();
        mirrored_ = maps.mirrored;
        acc_ = maps.acc.Expand();
        if (!maps.positions.by_row_bit.empty()) positions_ = maps.positions.Expand();
      }
    }
    if (acc_.empty()) throw Fault(Concat(family, " has no matrix instruction for ", NameOf(type)));
    for (std::uint32_t code = 0; code < 1U << 8 * size_; ++code)
      values_.push_back(IsInteger(type) ? static_cast<std::int8_t>(code) : DecodeFloat(FormatOf(type), code));
  }

  float Decode(const void* element) const {
    const auto* const bytes = static_cast<const std::uint8_t*>(element);
    return values_[size_ == 1 ? bytes[0] : bytes[0] | bytes[1] << 8];
  }

  // Each of `lanes` points to a MatrixRegisters.
  void Execute(std::span<void* const> lanes) const {
    const auto fetch = [&](const void* MatrixRegisters::* operand, RegisterPlace place, int skip = 0) {
      return Decode(static_cast<const std::byte*>(Of(lanes, place).*operand) + place.bit / 8 + skip * size_);
    };
    for (int lane = 0; lane < 16 && mirrored_; ++lane) {
      for (const auto operand : {&MatrixRegisters::first, &MatrixRegisters::second}) {
        if (std::memcmp(Of(lanes, {lane}).*operand, Of(lanes, {lane + 16}).*operand, std::size_t{16} * size_) == 0)
          continue;
        throw Fault("the halves of a wave bring different operands to a matrix instruction");
      }
    }
    Operand first;
    Operand second;
    for (std::size_t i = 0; i < second_.size(); ++i) second[i] = fetch(&MatrixRegisters::second, second_[i]);
    for (std::size_t i = 0; i < first_.size(); ++i) {
      if (positions_.empty()) {
        first[i] = fetch(&MatrixRegisters::first, first_[i]);
        continue;
      }
      // Four elements share a register of two values, and four bits that say which elements those are.
      const std::uint32_t where = Of(lanes, positions_[i]).positions >> positions_[i].bit;
      first[i] = 0;
      for (int kept = 0; kept < 2; ++kept) {
        if ((where >> 2 * kept & 3) == i % 4) first[i] += fetch(&MatrixRegisters::first, first_[i], kept);
      }
    }
    Accumulate(first, second, static_cast<int>(first_.size()) / 16, lanes, 0);
  }

  // Reads the first operands of instructions that follow each other along K, from 16 bytes of each lane for each.
  void ReadFirst(std::span<void* const> lanes, int depth, Operand& first) const {
    const int each = static_cast<int>(first_.size()) / 16;
    for (int i = 0; i < 16 * depth; ++i) {
      const RegisterPlace place = first_[i / depth * each + i % each];
      first[i] = Decode(static_cast<const std::byte*>(Of(lanes, place).first) + i % depth / each * 16 + place.bit / 8);
    }
  }

  // Adds first (16 x depth) * second (depth x 16) to the lanes' accumulators, from their `skip`-th byte on.
  void Accumulate(const Operand& first, const Operand& second, int depth, std::span<void* const> lanes,
                  int skip) const {
    using Row [[gnu::vector_size(64), gnu::aligned(4), gnu::may_alias]] = float;  // fast at any level of optimization
    for (int row = 0; row < 16; ++row) {
      Row products{};
      for (int k = 0; k < depth; ++k)
        products += first[row * depth + k] * *reinterpret_cast<const Row*>(&second[k * 16]);
      for (int column = 0; column < 16; ++column) {
        const RegisterPlace place = acc_[row * 16 + column];
        void* const sum = static_cast<std::byte*>(Of(lanes, place).acc) + skip + place.bit / 8;
        if (IsInteger(type_)) {
          *static_cast<std::uint32_t*>(sum) += static_cast<std::int32_t>(products[column]);
        } else {
          *static_cast<float*>(sum) += products[column];
        }
      }
    }
  }

 private:
  static const MatrixRegisters& Of(std::span<void* const> lanes, RegisterPlace place) {
    return *static_cast<const MatrixRegisters*>(lanes[place.lane]);
  }

  DataType type_;
  int size_;
  bool mirrored_ = false;
  std::vector<float> values_;  // of every code
  std::vector<RegisterPlace> first_;
  std::vector<RegisterPlace> second_;
  std::vector<RegisterPlace> acc_;
  std::vector<RegisterPlace> positions_;
};

}  // namespace quilt::detail::sim
