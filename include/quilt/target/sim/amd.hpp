// These simulate the primitives that only AMD's chips have.
#pragma once

#include "quilt/target/sim/device.hpp"

namespace quilt::detail::sim {

template <class Traits>
struct AmdDevice : Device<Traits> {
  template <class Value>
  static Value LoadBuffer(const std::byte* base, int lane_offset, int offset, bool live,
                          Place place = Place::current()) {
    if (!live || lane_offset < 0) return {};
    if (offset < 0 || std::int64_t{lane_offset} + offset >= kBufferBytes)
      throw Fault("a buffer offset overflows at " + Describe(place));
    return AmdDevice::LoadGlobal(reinterpret_cast<const Value*>(base + lane_offset + offset), place);
  }

  [[gnu::noinline]] static void CopyToLds(const std::byte* base, int lane_offset, int offset, bool live, Chunk* to,
                                          int skip, Place place = Place::current()) {
    const auto chunk = LoadBuffer<Chunk>(base, lane_offset + skip * 1024, offset, live, place);
    Here().async.StartDirect(Here().Current(), chunk, to + skip * 1024 / kChunkBytes + AmdDevice::LaneId(), place);
  }

  template <int kSize>
  [[gnu::noinline]] static Packed<8> LoadTransposed(const Packed<8>* from, Place place = Place::current()) {
    using Bytes = std::array<std::byte, 8>;
    const auto lanes = AmdDevice::Gather(std::bit_cast<Bytes>(AmdDevice::LoadLds(from, place)), place);
    const int lane = AmdDevice::LaneId();
    Bytes column{};
    for (int i = 0; i < 8; ++i) {
      const int byte = (i / kSize * 16 + lane % 16) * kSize + i % kSize;
      column[i] = lanes[lane / 16 * 16 + byte / 8][byte % 8];
    }
    return std::bit_cast<Packed<8>>(column);
  }

  [[gnu::noinline]] static std::uint32_t PickByBytes(std::uint32_t low, std::uint32_t high, std::uint32_t picks,
                                                     Place place = Place::current()) {
    if ((picks & 0xF8F8F8F8) != 0) throw Fault("a byte beyond the eight is picked at " + Describe(place));
    const std::uint32_t pairs = picks | picks >> 4;
    return AmdDevice::PickBytes(low, high, (pairs & 0xFF) | (pairs >> 8 & 0xFF00));
  }

  template <class Half>
  [[gnu::noinline]] static std::uint32_t WidenFp4(std::uint32_t word, int byte, float scale) {
    const auto factor = static_cast<float>(E8m0{static_cast<std::uint8_t>(std::bit_cast<std::uint32_t>(scale) >> 23)});
    const auto value = [&](int i) { return factor * DecodeNibble(DataType::kFp4, word >> (8 * byte + 4 * i) & 0xF); };
    return AmdDevice::template Narrow<Half>(value(0), value(1));
  }

  using ScaledWords = Packed<16 * 128 / Traits::kWaveSize>;
  template <DataType kFirst, DataType kSecond, int kFirstPick, int kSecondPick, class Acc>
  static void MultiplyScaled(const ScaledWords& first, int first_scale, const ScaledWords& second, int second_scale,
                             Acc& acc, Place place = Place::current()) {
    MultiplyScaled({first, kFirst, first_scale, kFirstPick}, {second, kSecond, second_scale, kSecondPick}, &acc, place);
  }

 private:
  struct ScaledOperand {
    ScaledWords words;
    DataType type;
    int scale;
    int pick;
  };

  [[gnu::noinline]] static void MultiplyScaled(const ScaledOperand& left, const ScaledOperand& right, void* acc,
                                               const Place& place) {
    static const MatrixInstruction kInstruction(Traits::template Atom<DataType::kFp8Ocp, 128>::kFamily,
                                                DataType::kFp8Ocp);
    MatrixRegisters registers{&left, &right, acc};
    Here().scheduler.Meet(Here().Wave(), Traits::kWaveSize, place, &registers, [&](const std::vector<void*>& lanes) {
      MatrixInstruction::Operand rows;
      MatrixInstruction::Operand columns;
      for (int i = 0; i < 16 * 128; ++i) {
        rows[i] = ScaledElement(lanes, &MatrixRegisters::first, i / 128, i % 128);
        columns[i] = ScaledElement(lanes, &MatrixRegisters::second, i % 16, i / 16);
      }
      kInstruction.Accumulate(rows, columns, 128, lanes, 0);
    });
  }

  // Each 16 lanes take 16 bytes of K in turn, whatever the type. A scale is for 32 elements.
  static float ScaledElement(const std::vector<void*>& lanes, const void* MatrixRegisters::* operand, int line, int k) {
    const auto of = [&](int turn) -> const ScaledOperand& {
      return *static_cast<const ScaledOperand*>(static_cast<const MatrixRegisters*>(lanes[turn * 16 + line])->*operand);
    };
    constexpr int kTurns = Traits::kWaveSize / 16;
    const DataType type = of(0).type;
    const int pick = of(0).pick;
    const int bit = k * BitsOf(type);
    const std::uint32_t code = of(bit / 128 % kTurns).words[bit / 128 / kTurns * 4 + bit / 32 % 4] >> bit % 32;
    const float value = IsFourBit(type) ? DecodeNibble(type, code & 0xF) : DecodeFloat(FormatOf(type), code & 0xFF);
    const int scale = Traits::kScalesByBlock ? of(pick).scale >> k / 32 * 8 : of(k / 32).scale >> pick * 8;
    return value * static_cast<float>(E8m0{static_cast<std::uint8_t>(scale)});
  }
};

}  // namespace quilt::detail::sim
