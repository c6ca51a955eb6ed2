// Each atom says which lane holds what in one of AMD's 16 x 16 matrix instructions.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

// MFMA and WMMA share one pattern. Lane l reads row l % 16 of both operands, and each 16 lanes take a run of K. It
// holds results for row l % 16 of the second operand and for adjacent rows of the first.
template <DataType kOperandType, int kWaveSize, int kInstructionDepth>
struct AmdAtom {
  static constexpr DataType kType = kOperandType;
  static constexpr int kDepth = kInstructionDepth;
  static constexpr int kRuns = kWaveSize / 16;
  static constexpr int kOperandBytes = kInstructionDepth * SizeOf(kType) / kRuns;  // a lane's, for one instruction
  static constexpr bool kMovesMatrices = false;
  static constexpr FragmentSource Source(Slot /*slot*/, int lane) { return {lane % 16, lane / 16}; }

  static constexpr int Count(Slot slot) { return slot == Slot::kFirst ? 16 / kRuns : 1; }
  static constexpr int Adjacent(Slot slot) { return Count(slot); }
  static constexpr int Row(Slot slot, int lane, int index) {
    return slot == Slot::kFirst ? lane / 16 * Count(slot) + index : lane % 16;
  }
  static constexpr int Register(int first_index, int /*second_index*/) { return first_index; }
};

template <DataType kType>
struct Cdna2Atom : AmdAtom<kType, 64, 16> {
  static constexpr std::string_view kFamily = "cdna2";
};

template <DataType kType>
struct Cdna3Atom : AmdAtom<kType, 64, 32 / SizeOf(kType)> {
  static constexpr std::string_view kFamily = "cdna3";
};

// CDNA4 has the same shapes twice as deep, and for 8-bit floats the f8f6f4 instruction.
template <DataType kType>
struct Cdna4Atom : AmdAtom<kType, 64, IsFloat8(kType) ? 128 : 64 / SizeOf(kType)> {
  static constexpr std::string_view kFamily = IsFloat8(kType) ? "cdna4 f8f6f4" : "cdna4";
};

// RDNA3 is the exception: both halves of a wave hold all of K, and they take the rows of the first operand in turn.
template <DataType kType>
struct Rdna3Atom : AmdAtom<kType, 32, 16> {
  static constexpr std::string_view kFamily = "rdna3";
  static constexpr int kRuns = 1;
  static constexpr int kOperandBytes = 16 * SizeOf(kType);
  static constexpr FragmentSource Source(Slot /*slot*/, int lane) { return {lane % 16, 0}; }

  static constexpr int Adjacent(Slot /*slot*/) { return 1; }
  static constexpr int Row(Slot slot, int lane, int index) {
    return slot == Slot::kFirst ? 2 * index + lane / 16 : lane % 16;
  }
};

template <DataType kType>
struct Rdna4Atom : AmdAtom<kType, 32, 16> {
  static constexpr std::string_view kFamily = "rdna4";
};

// gfx1250's instructions take 32 or 64 bytes from each lane. An atom of 16 bytes fills the former up with zeros.
template <DataType kType, int kDepth>
struct Gfx125Atom : AmdAtom<kType, 32, kDepth> {
  static constexpr int kBytes = kDepth * SizeOf(kType) / 2;
  static constexpr std::string_view kFamily = kBytes == 64 ? "gfx125 f8f6f4" : kBytes == 32 ? "gfx125" : "gfx125 half";
};

}  // namespace quilt::detail
