// What holds of the partitioners and the packers for any sizes. The formats are read here as the manual gives them.
#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "support/config.hpp"
#include "support/platform.hpp"
#include "support/properties.hpp"

namespace quilt::test {
namespace {

using Problem = GemmProblem<AnyTarget, Fp16, Fp16, Fp16, TileShape{.block = {32, 64, 64}, .waves = {1, 1, 1}}>;

template <class Partitioner>
void CoversEachTileOnce(int m, int n, int workgroups) {
  const Partitioner partitioner(m, n);
  std::set<std::pair<int, int>> tiles;
  for (int workgroup = 0; workgroup < workgroups; ++workgroup) {
    for (int id = Partitioner::FirstId(workgroup, workgroups); id < Partitioner::GridSize(m, n); id += workgroups) {
      const TileIndex tile = partitioner.GetOutputTileIndex(id);
      RC_ASSERT(std::min(tile.m, tile.n) >= 0);
      RC_ASSERT(tile.m * 32 < m && tile.n * 64 < n);
      RC_ASSERT(tiles.emplace(tile.m, tile.n).second);
    }
  }
  RC_ASSERT(std::ssize(tiles) == (m + 31) / 32 * ((n + 63) / 64));
}

RC_GTEST_PROP(EveryPartitioner, CoversEachTileExactlyOnce, ()) {
  using Local = GemmSpatiallyLocalTilePartitioner<Problem, 3, 5>;
  for (const auto covers :
       {CoversEachTileOnce<GemmTile1DPartitioner<Problem>>, CoversEachTileOnce<GemmTile2DPartitioner<Problem>>,
        CoversEachTileOnce<GemmSpatiallyLocalTilePartitioner<Problem>>, CoversEachTileOnce<Local>,
        CoversEachTileOnce<OffsettedTile1DPartitioner<Local>>, CoversEachTileOnce<TicketTilePartitioner<Problem>>,
        CoversEachTileOnce<DieLocalTilePartitioner<Problem>>,
        CoversEachTileOnce<StreamKTilePartitioner<Problem, DieLocalTilePartitioner<Problem, Local, 7>>>}) {
    covers(Between(0, 900), Between(0, 1200), Between(1, 320));
  }
}

HostTensor AnyMatrix(DataType type, int rows, int columns) {
  const Layout layout = *rc::gen::element(kRowMajor, kColumnMajor);
  HostTensor matrix(type, rows, columns, layout, DefaultStride(rows, columns, layout) + Between(0, 3));
  return matrix.FillIntegers(1, 7, Between(0, 999));
}

RC_GTEST_PROP(Packers, PreshuffledWeightsComeBackWithZerosAroundThem, ()) {
  const HostTensor b = AnyMatrix(*rc::gen::element(kFp8Ocp, kInt8, kBf16), Between(0, 70), Between(0, 40));
  const HostTensor packed = PreshuffleB(b);
  const std::int64_t run = 16 / SizeOf(b.type());
  const std::int64_t depth = (b.rows() + run - 1) / run * run;
  const std::int64_t count = depth * ((b.columns() + 15) / 16 * 16);
  RC_ASSERT(packed.end() - packed.begin() == count * SizeOf(b.type()));
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t k = i % (16 * depth) / (16 * run) * run + i % run;
    const std::int64_t n = i / (16 * depth) * 16 + i / run % 16;
    RC_ASSERT(detail::ReadElement(b.type(), packed.data(), i) == (k < b.rows() && n < b.columns() ? b(k, n) : 0));
  }
}

RC_GTEST_PROP(Packers, SparseRowsComeBack, ()) {
  HostTensor a = AnyMatrix(*rc::gen::element(kFp16, kBf16), Between(0, 3), Between(0, 300));
  const int pattern = Between(0, 999);
  a.Fill([&](std::int64_t m, std::int64_t k) {
    const std::int64_t turn = pattern + m * 5 + k / 4 * 7;
    return k % 4 == turn % 5 || k % 4 == turn / 5 % 5 ? a(m, k) : 0;
  });
  HostTensor packed;
  RC_ASSERT(CompressSparseA(a, packed).message() == "");
  for (std::int64_t m = 0; m < a.rows(); ++m) {
    std::vector<double> row(packed.columns() / 72 * 128);
    for (std::int64_t i = 0; i < std::ssize(row) / 2; ++i) {
      const auto places = std::to_integer<int>(packed.At(m, i / 64 * 72 + 64)[i % 64 / 4]);
      row[i / 2 * 4 + (places >> i % 4 * 2 & 3)] += packed(m, i / 64 * 72 + i % 64);
    }
    for (std::int64_t k = 0; k < std::max(std::ssize(row), a.columns()); ++k)
      RC_ASSERT(row.at(k) == (k < a.columns() ? a(m, k) : 0));
  }
}

// Word (row, column) holds nibble(row, column, 0) to nibble(row, column, 7), lowest first.
template <class Nibble>
HostTensor Words(std::int64_t rows, std::int64_t columns, Nibble nibble) {
  return HostTensor(kInt32, rows, columns).Fill([&](std::int64_t row, std::int64_t column) {
    std::uint32_t word = 0;
    for (int i = 0; i < 8; ++i) word |= static_cast<std::uint32_t>(nibble(row, column, i)) << 4 * i;
    return static_cast<std::int32_t>(word);
  });
}

RC_GTEST_PROP(Packers, Int4CheckpointsComeBackInAnyFormatAndOrder, ()) {
  const int n = Between(1, 12);
  const int k = 8 * Between(1, 24);
  const int size = *rc::gen::element(8, 24, 32, 64, 128, 256);
  const int groups = (k + size - 1) / size;
  const auto q = HostTensor(kInt8, k, 16).FillIntegers(0, 15, Between(0, 999));
  const auto z = HostTensor(kInt8, groups, 16).FillIntegers(0, 15, Between(0, 999));
  const HostTensor scales = AnyMatrix(*rc::gen::element(kFp16, kBf16, kFloat32), groups, n);
  std::vector<std::int32_t> owners(k);
  const int twist = Between(0, 3);
  for (int i = 0; i < k; ++i) owners[i] = (i / size + i * twist) % groups;
  const CheckpointOptions options{twist != 0 ? owners : std::span<std::int32_t>(), size, 0, 2};

  const int words = (n + 7) / 8;
  const auto down = [&](auto row, auto column, int i) { return q(8 * row + i, column); };
  const auto across = [&](auto row, auto word, int i) { return z(row, 8 * word + i); };
  const auto evens_first = [](const HostTensor& from) {
    return [&from](auto row, auto word, int i) { return from(row, 8 * word + i % 4 * 2 + i / 4); };
  };
  const auto turned = [](auto read) { return [read](auto row, auto column, int i) { return read(column, row, i); }; };
  const auto by_column = HostTensor(scales.type(), n, groups).Fill([&](auto i, auto j) { return scales(j, i); });
  std::array<FourBitWeights, 3> packed;
  RC_ASSERT(FromGptq(Words(k / 8, n, down), Words(groups, words, across), scales, packed[0], options).message() == "");
  RC_ASSERT(FromAwq(Words(k, words, evens_first(q)), Words(groups, words, evens_first(z)), scales, packed[1], options)
                .message() == "");
  RC_ASSERT(FromCompressedTensors(Words(n, k / 8, turned(down)), by_column, Words(words, groups, turned(across)),
                                  packed[2], options)
                .message() == "");
  for (const FourBitWeights& weights : packed) {
    const HostTensor back = weights.Dequantize();
    RC_ASSERT(back.rows() == k && back.columns() == n);
    for (int i = 0; i < k * n; ++i)
      RC_ASSERT(back(i / n, i % n) == (q(i / n, i % n) - z(owners[i / n], i % n)) * scales(owners[i / n], i % n));
  }
}

RC_GTEST_PROP(Packers, Mxfp4CheckpointsComeBack, ()) {
  const int n = Between(1, 9);
  const int k = Between(1, 130);
  const HostTensor blocks = AnyMatrix(kFp4, n, k).FillUniform(-6, 6, Between(0, 999));
  const HostTensor scales = AnyMatrix(kE8m0, n, (k + 31) / 32);
  FourBitWeights weights;
  RC_ASSERT(FromMxfp4(blocks, scales, weights).message() == "");
  const HostTensor back = weights.Dequantize();
  for (int i = 0; i < k * n; ++i) RC_ASSERT(back(i % k, i / k) == blocks(i / k, i % k) * scales(i / k, i % k / 32));
}

}  // namespace
}  // namespace quilt::test
