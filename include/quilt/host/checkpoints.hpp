// Reads one expert's tensors of GPTQ, AWQ, compressed-tensors and MXFP4 checkpoints into FourBitWeights.
// docs/four_bit.md gives the formats. A refusal names the tensor, and leaves `weights` alone.
#pragma once

#include "quilt/host/four_bit_weights.hpp"

namespace quilt {

// These options say what the tensors may not. A reader refuses them if they have two readings and these do not choose
// one.
struct CheckpointOptions {
  std::span<const std::int32_t> g_idx{};  // each k's row of scales, for act-order
  std::int64_t group_size = 0;            // -1 for all of K; 0 leaves it to the shapes
  std::int64_t k = 0;                     // if the last word along K is not full
  int version = 0;                        // of GPTQ, 1 or 2; 0 leaves it to the zero points
};

namespace detail {

inline Status CheckTensor(std::string_view name, const HostTensor& tensor, DataType type, std::int64_t rows,
                          std::int64_t columns) {
  if (tensor.type() != type) return Invalid(name, " must be ", NameOf(type), ", not ", NameOf(tensor.type()));
  if (tensor.rows() == rows && tensor.columns() == columns) return {};
  return Invalid(name, " is ", tensor.rows(), " x ", tensor.columns(), ", but must be ", rows, " x ", columns);
}

inline Status CheckScales(std::string_view name, const HostTensor& scales) {
  if (!IsWideFloat(scales.type())) return Invalid(name, " must be float32, fp16 or bf16, not ", NameOf(scales.type()));
  return scales.rows() == 0 || scales.columns() == 0 ? Invalid(name, " is empty") : Status();
}

// Gives each k its row of the `rows` in the tensor `name`. `most` is the K that the weights have room for.
// The groups are equal, or a power of two with a short last one, which only GPTQ (`ragged`) makes by itself.
inline Status FindOwners(std::string_view name, std::int64_t rows, std::int64_t most, const CheckpointOptions& options,
                         bool ragged, std::vector<std::int32_t>& owners) {
  const std::int64_t given = options.k != 0 ? options.k : std::ssize(options.g_idx);
  const std::int64_t k = given != 0 ? given : most;
  QUILT_TRY(CheckRange(options.k == 0 && given != 0 ? "the length of g_idx" : "K", k, Max<std::int64_t>(most - 7, 1),
                       Min(most, kMaxExtent)));
  if (!options.g_idx.empty()) {
    QUILT_TRY(CheckRange("the length of g_idx", std::ssize(options.g_idx), k, k));
    for (std::int64_t i = 0; i < k; ++i) {
      if (const int owner = options.g_idx[i]; owner < 0 || owner >= rows)
        return Invalid("g_idx[", i, "] is ", owner, ", but ", name, " has ", rows, " groups");
    }
    owners.assign(options.g_idx.begin(), options.g_idx.end());
    return {};
  }
  const auto fits = [&](std::int64_t size) { return size > 0 && (k - 1) / size + 1 == rows; };
  std::int64_t size = options.group_size == -1 ? k : options.group_size;
  if (size == 0) {
    size = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>((k - 1) / rows + 1)));
    if (const std::int64_t equal = k / rows; k % rows == 0 && equal != size) {
      if (rows == 1 || !fits(size) || (!ragged && equal % 32 == 0)) {
        size = equal;
      } else if (!ragged || equal % 8 == 0) {
        return Invalid(name, " has ", rows, " groups for K = ", k, ", which may have ", equal, " or ", size,
                       " elements; give the checkpoint's group_size");
      }
    }
  }
  if (!fits(size))
    return Invalid(name, " has ", rows, " groups, which does not suit K = ", k,
                   options.group_size != 0 ? " and group_size" : "");
  for (std::int64_t i = 0; i < k; ++i) owners.push_back(static_cast<std::int32_t>(i / size));
  return {};
}

inline int NibbleOf(const HostTensor& words, std::int64_t row, std::int64_t column, std::int64_t place,
                    std::uint32_t plus = 0) {
  return static_cast<int>((ReadAs<std::uint32_t>(words.At(row, column), 0) + plus) >> place % 8 * 4 & 0xF);
}

// Version 1 took the ones from the whole word, so a zero point of 0 has borrowed from its neighbour.
inline int GptqZeroPoint(const HostTensor& qzeros, int version, std::int64_t group, std::int64_t n) {
  return NibbleOf(qzeros, group, n / 8, n, version == 1 ? 0x11111111 : 0);
}

// Only symmetric weights, whose zero points are all 8, show their version. For others this returns 0.
inline int GptqVersion(const HostTensor& qzeros, std::int64_t columns) {
  for (const int version : {1, 2}) {
    bool symmetric = true;
    for (std::int64_t i = 0; symmetric && i < qzeros.rows() * columns; ++i)
      symmetric = GptqZeroPoint(qzeros, version, i / columns, i % columns) == 8;
    if (symmetric) return version;
  }
  return 0;
}

}  // namespace detail

// qweight is int32 K/8 x N, qzeros int32 groups x N/8, and scales groups x N.
inline Status FromGptq(const HostTensor& qweight, const HostTensor& qzeros, const HostTensor& scales,
                       FourBitWeights& weights, const CheckpointOptions& options = {}) {
  if (options.version < 0 || options.version > 2)
    return detail::Invalid("version (", options.version, ") must be 1 or 2");
  QUILT_TRY(detail::CheckScales("scales", scales));
  QUILT_TRY(detail::CheckTensor("qweight", qweight, DataType::kInt32, qweight.rows(), scales.columns()));
  QUILT_TRY(
      detail::CheckTensor("qzeros", qzeros, DataType::kInt32, scales.rows(), detail::CeilDiv(scales.columns(), 8)));
  std::vector<std::int32_t> owners;
  QUILT_TRY(detail::FindOwners("scales", scales.rows(), 8 * qweight.rows(), options, /*ragged=*/true, owners));
  const int version = options.version != 0 ? options.version : detail::GptqVersion(qzeros, scales.columns());
  if (version == 0) {
    return detail::Invalid(
        "qzeros does not show GPTQ's version; give 2 if the checkpoint's format is gptq_v2, and else 1");
  }
  weights = detail::PackInt4(
      owners, scales, [&](auto k, auto n) { return detail::NibbleOf(qweight, k / 8, n, k); }, true,
      [&](auto group, auto n) { return detail::GptqZeroPoint(qzeros, version, group, n); });
  return {};
}

// qweight is int32 K x N/8, qzeros int32 groups x N/8, and scales groups x N.
inline Status FromAwq(const HostTensor& qweight, const HostTensor& qzeros, const HostTensor& scales,
                      FourBitWeights& weights, const CheckpointOptions& options = {}) {
  QUILT_TRY(detail::CheckScales("scales", scales));
  const std::int64_t words = detail::CeilDiv(scales.columns(), 8);
  QUILT_TRY(detail::CheckTensor("qweight", qweight, DataType::kInt32, qweight.rows(), words));
  QUILT_TRY(detail::CheckTensor("qzeros", qzeros, DataType::kInt32, scales.rows(), words));
  std::vector<std::int32_t> owners;
  QUILT_TRY(detail::FindOwners("scales", scales.rows(), qweight.rows(), options, /*ragged=*/false, owners));
  const auto reader = [](const HostTensor& tensor) {  // A word has its even columns first.
    return [&tensor](std::int64_t row, std::int64_t n) {
      return detail::NibbleOf(tensor, row, n / 8, n % 8 / 2 + n % 2 * 4);
    };
  };
  weights = detail::PackInt4(owners, scales, reader(qweight), true, reader(qzeros));
  return {};
}

// weight_packed is int32 N x K/8, weight_scale N x groups, and weight_zero_point empty or int32 N/8 x groups.
inline Status FromCompressedTensors(const HostTensor& weight_packed, const HostTensor& weight_scale,
                                    const HostTensor& weight_zero_point, FourBitWeights& weights,
                                    const CheckpointOptions& options = {}) {
  QUILT_TRY(detail::CheckScales("weight_scale", weight_scale));
  const std::int64_t columns = weight_scale.rows();
  const std::int64_t groups = weight_scale.columns();
  const bool asymmetric = weight_zero_point.rows() != 0;
  QUILT_TRY(detail::CheckTensor("weight_packed", weight_packed, DataType::kInt32, columns, weight_packed.columns()));
  if (asymmetric)
    QUILT_TRY(detail::CheckTensor("weight_zero_point", weight_zero_point, DataType::kInt32, detail::CeilDiv(columns, 8),
                                  groups));
  std::vector<std::int32_t> owners;
  QUILT_TRY(detail::FindOwners("weight_scale", groups, 8 * weight_packed.columns(), options, /*ragged=*/false, owners));
  const auto scales =
      HostTensor(weight_scale.type(), groups, columns).Fill([&](auto group, auto n) { return weight_scale(n, group); });
  weights = detail::PackInt4(
      owners, scales, [&](auto k, auto n) { return detail::NibbleOf(weight_packed, n, k / 8, k); }, asymmetric,
      [&](auto group, auto n) { return detail::NibbleOf(weight_zero_point, n / 8, group, n); });
  return {};
}

// blocks is fp4 N x K, which is the checkpoint's bytes as they are, and scales e8m0 N x K/32.
inline Status FromMxfp4(const HostTensor& blocks, const HostTensor& scales, FourBitWeights& weights) {
  const std::int64_t n = blocks.rows();
  const std::int64_t k = blocks.columns();
  QUILT_TRY(detail::CheckTensor("blocks", blocks, DataType::kFp4, n, k));
  QUILT_TRY(detail::CheckTensor("scales", scales, DataType::kE8m0, n, detail::CeilDiv(k, 32)));
  weights = {
      detail::FourBitColumns(DataType::kFp4, k, n).Fill([&](auto row, auto column) { return blocks(column, row); }),
      HostTensor(DataType::kE8m0, scales.columns(), n, Layout::kColumnMajor).Fill([&](auto block, auto column) {
        return scales(column, block);
      }),
      {},
      QuantType::BQuantMx.b,
      {}};
  return {};
}

}  // namespace quilt
