// GateGradientEpilogue ends the first product of a layer's backward pass, which is p = dy w2 for each slot. With the
// saved pre-activations z, the activations h and the routing weight w, it stores all that the later products need:
//   E = w h,   dz = w p h'(z),   and the sum of p h over each 128 columns, for the gradient of w.
#pragma once

#include "quilt/epilogue/activations.hpp"
#include "quilt/epilogue/epilogue_base.hpp"
#include "quilt/epilogue/staged_lines.hpp"

namespace quilt::detail {

// A group's `extras` hold these. Each has a row for each id but for kSlopes, whose rows are E's, and kBiases, which has
// one for each group. The stride_n of kPreActivations is 2 if there are gates and ups, and else 1.
enum GateGradientTensor : std::uint8_t { kPreActivations, kBiases, kSlopes, kDots };

template <class Problem, int kOwnRows, class Element>
struct GateGradientRows : StagedLines<Problem, kOwnRows> {
  static constexpr bool kByWaveGroup = true;

  int first_row = 0;  // of the whole matrix
  int rows = 0;

  // Each thread asks for one row of the tile's pre-activations, so that only the first loads wait for memory.
  QUILT_DEVICE static void Prefetch(const Group& group, const Work& work) {
    if (T::ThreadId() >= work.rows) return;
    const ExtraTensor& saved = std::get<kPreActivations>(group.extras);
    const Input* const row =
        static_cast<const Input*>(saved.ptr) + T::LoadGlobal(group.ids.ptr + work.row + T::ThreadId()) * saved.stride_m;
    const bool paired = group.fusion.interleaved;
    QUILT_NO_UNROLL
    for (int at = 0; at < work.columns; at += 128 / sizeof(Input)) {
      const int column = work.column + at;
      T::Touch(row + (paired ? 2 * column : column));
      if (saved.stride_n == 2)
        T::Touch(row + (paired ? 2 * column + Min<int>(128 / sizeof(Input), work.columns - at) : column + group.N));
    }
  }

  // As in FusedRows, whole tiles of the usual gate get a loop in which the options are constants.
  template <int kThreads>
  QUILT_DEVICE void Drain(const Group& group, const Work& work, const std::byte* scratch, unsigned thread) const {
    if (!IsPlainSilu(group.fusion) || std::get<kPreActivations>(group.extras).stride_n != 2 ||
        std::get<kBiases>(group.extras).ptr != nullptr || work.columns != Problem::kTileN) [[unlikely]]
      return DrainRows<kThreads, false>(group, work, scratch, thread);
    Group plain = group;
    plain.fusion = {.weights_ptr = group.fusion.weights_ptr};
    std::get<kPreActivations>(plain.extras).stride_n = 2;
    std::get<kBiases>(plain.extras).ptr = nullptr;
    DrainRows<kThreads, true>(plain, work, scratch, thread);
  }

 private:
  using T = typename Problem::Target;
  using Input = typename Problem::CDataType;
  using Inputs = RowRun<T, Input>;
  using Outputs = RowRun<T, Element>;

  // Sixteen lanes take 128 columns of a row. A lane loads for several rows before it waits.
  template <int kThreads, bool kWhole>
  QUILT_DEVICE void DrainRows(const Group& group, const Work& work, const std::byte* scratch, unsigned thread) const {
    constexpr int kAtOnce = T::kScarceScalars ? 2 : 8 / sizeof(Input);
    constexpr int kDown = kThreads / 16;
    QUILT_NO_UNROLL
    for (int first = 0; first < work.columns; first += kQuantizedBlock) {
      const Lane lane(group, work, first + static_cast<int>(thread % 16) * kRunLength, kWhole);
      QUILT_NO_UNROLL
      for (int top = 0; top < rows; top += kAtOnce * kDown) {
        const auto row = [&](int i) QUILT_LAMBDA { return top + i * kDown + static_cast<int>(thread / 16); };
        Array<int, kAtOnce> ids;
        Array<Loaded, kAtOnce> loaded;
        QUILT_UNROLL
        for (int i = 0; i < kAtOnce; ++i) ids[i] = T::LoadGlobal(group.ids.ptr + first_row + Min(row(i), rows - 1));
        QUILT_UNROLL
        for (int i = 0; i < kAtOnce; ++i) loaded[i] = lane.Load(group, ids[i]);
        QUILT_NO_UNROLL
        for (int i = 0; i < kAtOnce && top + i * kDown < rows; ++i) {
          lane.Finish(group, scratch, loaded[0], Min(row(i), rows - 1), first_row + row(i),
                      row(i) < rows ? ids[0] : -1);
          // Shifting keeps this long loop rolled, since registers cannot be indexed.
          QUILT_UNROLL
          for (int j = 1; j < kAtOnce; ++j) ids[j - 1] = ids[j], loaded[j - 1] = loaded[j];
        }
      }
    }
  }

  struct Loaded {
    Array<typename Inputs::Words, 2> sides;
    float weight;
  };

  class Lane {
   public:
    QUILT_DEVICE Lane(const Group& group, const Work& work, int at, bool whole)
        : at_(at),
          column_(work.column + at),
          count_(whole ? kRunLength : work.columns - at),
          gated_(std::get<kPreActivations>(group.extras).stride_n == 2) {
      const ExtraTensor& biases = std::get<kBiases>(group.extras);
      QUILT_UNROLL
      for (int side = 0; side < 2; ++side) {
        starts_[side] =
            group.fusion.interleaved ? 2 * column_ + side * kRunLength : column_ + side * static_cast<int>(group.N);
        counts_[side] = group.fusion.interleaved ? 2 * count_ - side * kRunLength : side == 0 || gated_ ? count_ : 0;
        if (biases.ptr != nullptr)
          bias_[side] = Outputs::Load(At<Element>(biases, work.group) + starts_[side], counts_[side]);
      }
    }

    QUILT_DEVICE Loaded Load(const Group& group, int id) const {
      const Input* const row = At<Input>(std::get<kPreActivations>(group.extras), id);
      return {{Inputs::Load(row + starts_[0], counts_[0]), Inputs::Load(row + starts_[1], counts_[1])},
              group.fusion.weights_ptr != nullptr ? T::LoadGlobal(group.fusion.weights_ptr + id) : 1};
    }

    // The whole wave calls this. It stores nothing for a negative id.
    QUILT_DEVICE void Finish(const Group& group, const std::byte* scratch, const Loaded& loaded, int staged_row,
                             int row, int id) const {
      QUILT_ORDERED_MATH
      const Floats products = Inputs::Widen(Inputs::Join([&](int byte) QUILT_LAMBDA {
        return T::LoadLds(reinterpret_cast<const Chunk*>(
            scratch + StagedLines<Problem, kOwnRows>::Offset(staged_row, at_ * sizeof(Input) + byte)));
      }));
      Array<Floats, 2> sides;
      QUILT_UNROLL
      for (int i = 0; i < 2 * kRunLength; ++i) {
        const int side = i / kRunLength;
        sides[side][i % kRunLength] =
            Inputs::Widen(loaded.sides[side])[i % kRunLength] + Outputs::Widen(bias_[side])[i % kRunLength];
      }
      if (group.fusion.interleaved) sides = Deinterleave(sides);
      Floats values = Activate<T>(group.fusion.activation, group.fusion.parameters).Differentiate(sides, gated_);
      float dot = 0;
      QUILT_UNROLL
      for (int i = 0; i < kRunLength; ++i) {
        dot += i < count_ ? products[i] * values[i] : 0;
        values[i] *= loaded.weight;
        sides[0][i] *= loaded.weight * products[i];
        sides[1][i] *= loaded.weight * products[i];
      }
      QUILT_UNROLL
      for (int lane = 1; lane < 16; lane *= 2)
        dot += std::bit_cast<float>(T::Shuffle(std::bit_cast<int>(dot), T::LaneId() ^ lane));
      if (id < 0) return;
      if (at_ % kQuantizedBlock == 0)
        T::StoreGlobal(At<float>(std::get<kDots>(group.extras), id) + column_ / kQuantizedBlock, dot);
      Outputs::Store(static_cast<Element*>(group.e_ptr) + row * group.stride_E + column_, count_,
                     Outputs::Round(values));
      if (group.fusion.interleaved) sides = Interleave(sides);
      QUILT_UNROLL
      for (int side = 0; side < 2; ++side)
        Outputs::Store(At<Element>(std::get<kSlopes>(group.extras), row) + starts_[side], counts_[side],
                       Outputs::Round(sides[side]));
    }

   private:
    template <class Value>
    QUILT_DEVICE static Value* At(const ExtraTensor& tensor, int row) {
      return static_cast<Value*>(const_cast<void*>(tensor.ptr)) + row * tensor.stride_m;
    }

    int at_;      // in the tile
    int column_;  // in the whole row
    int count_;
    bool gated_;
    Array<int, 2> starts_;  // of its two runs in a row of z
    Array<int, 2> counts_;
    Array<typename Outputs::Words, 2> bias_{};
  };
};

template <class Problem, class Element>
struct GateGradientEpilogue : EpilogueBase<Problem> {
  static_assert(Problem::kTileN % kQuantizedBlock == 0);
  static constexpr DataType kStoredType = kDataTypeOf<Element>;

  template <int kOwnRows>
  using Staged = GateGradientRows<Problem, kOwnRows, Element>;

  template <class Accumulator, class WaveGroup>
  QUILT_DEVICE static void Store(const Group& group, const Work& work, Accumulator acc, WaveGroup& waves) {
    using Rows = Staged<WaveGroup::kRows>;
    Rows::Prefetch(group, work);
    Rows::Fill(acc, work.rows, waves,
               [&](int first, int rows) QUILT_LAMBDA { waves.Flush(group, work, Rows{{}, work.row + first, rows}); });
  }
};

}  // namespace quilt::detail
