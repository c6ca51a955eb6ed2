#include "support/fused_case.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numbers>
#include <numeric>
#include <random>
#include <ranges>

namespace quilt::test {
namespace {

using detail::CeilDiv;
constexpr int kTopK = 2;

double Activate(Activation activation, double gate, double up) {
  if (activation == Activation::kSilu) return gate / (1 + std::exp(-gate)) * up;
  if (activation == Activation::kGelu) return gate * std::erfc(-gate / std::numbers::sqrt2) / 2 * up;
  if (activation == Activation::kGeluTanh)
    return gate * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (gate + 0.044715 * gate * gate * gate))) / 2 * up;
  gate = std::min(gate, 7.0);
  return gate / (1 + std::exp(-1.702 * gate)) * (std::clamp(up, -7.0, 7.0) + 1);
}

// The group and the id of every row. Padding has -1 for the one, and the number of ids for the other.
struct RowTables {
  explicit RowTables(const FusedCase& c) {
    const int groups = static_cast<int>(c.rows.size());
    const bool in_blocks = c.layout == Rows::kContiguous || c.layout == Rows::kIndexed;
    capacity = std::ranges::max(c.rows) + 3;
    if (in_blocks) owners.resize(c.block_rows, -1);  // a remote expert's block
    for (int i = 0; i < groups; ++i) {
      const int group = in_blocks ? groups - 1 - i : i;
      int rows = c.rows[group];
      if (c.holes && in_blocks && rows > 5) {
        owners.insert(owners.end(), 5, group);
        owners.insert(owners.end(), c.block_rows - 5, -1);
        rows -= 5;
      }
      owners.insert(owners.end(), rows, group);
      table.push_back(c.layout == Rows::kMasked ? rows : static_cast<int>(owners.size()));
      const int padded = c.layout == Rows::kMasked ? capacity : detail::RoundUp(rows, in_blocks ? c.block_rows : 1);
      owners.insert(owners.end(), padded - rows, -1);
    }
    used_rows = {static_cast<int>(owners.size())};
    if (c.layout != Rows::kMasked) owners.insert(owners.end(), 5, -1);
    if (c.layout == Rows::kContiguous) table = owners;
    if (c.layout == Rows::kIndexed) {
      table.clear();
      for (std::size_t row = 0; row < owners.size(); row += c.block_rows) table.push_back(owners[row]);
      table.back() = 0;  // stale, past the rows in use
    }
    id_count = detail::RoundUp(std::accumulate(c.rows.begin(), c.rows.end(), 1), kTopK);
    std::vector<int> free(id_count);
    std::iota(free.begin(), free.end(), 0);
    std::ranges::shuffle(free, std::minstd_rand(id_count));
    for (int next = 0; const int owner : owners) ids.push_back(owner >= 0 ? free[next++] : id_count);
    if (c.layout == Rows::kIndexed) std::fill(ids.begin() + used_rows[0], ids.end(), 0);
    if (c.holes && c.scatter && !in_blocks) {
      owners[0] = owners[1] = ids[0] = -1;
      ids[1] = id_count;
    }
  }

  std::vector<std::int32_t> owners, ids, table, used_rows;
  int capacity, id_count;
};

class Trial {
 public:
  Trial(const GemmFormat& format, const FusedCase& c, bool own_gate)
      : format_(format), c_(c), own_gate_(own_gate), tables_(c), outputs_(format.options.gated ? c.n / 2 : c.n) {
    const std::int64_t groups = std::ssize(c.rows);
    const std::int64_t m = std::ssize(tables_.owners);
    const std::int64_t a_rows = format.options.gather_a ? tables_.id_count / kTopK : m;
    const std::int64_t e_rows = c.scatter ? tables_.id_count / PerRow() : m;
    const auto scales = [&](const ScaleBlock& block, std::int64_t lines, int seed) {
      HostTensor tensor(block.type, lines, block.Exists() ? CeilDiv(c.k, block.k) : 0);
      return tensor.Fill([&](auto i, auto j) { return std::ldexp(1, -static_cast<int>((5 * i + j + seed) % 3) - 1); });
    };
    a_ = HostTensor(format.a, a_rows, c.k).FillIntegers(-2, 2, 1);
    b_ = HostTensor(format.b, groups * Columns(), c.k - c.skip_k).FillIntegers(-2, 2, 2);
    aq_ = scales(format.quant.a, CeilDiv(a_rows, std::max(format.quant.a.rows, 1)), 0);
    scale_lines_ = ScaleLine(Columns() - 1) + 1;
    bq_ = scales(format.quant.b, groups * scale_lines_, 1);
    bias_ = HostTensor(format.bias, groups, Columns()).FillIntegers(-3, 3, 3);
    weights_ = HostTensor(kFloat32, 1, HasIds() ? tables_.id_count : m).FillIntegers(1, 3, 4);
    e_ = HostTensor(format.c, e_rows, outputs_);
    if (PerRow() > 1) e_.FillIntegers(0, 0, 0);
    eq_ = HostTensor(kFloat32, e_rows, CeilDiv(outputs_, 128));
  }

  ::testing::AssertionResult Run(const Entry<const StackedGemmHostArgs&>& entry) {
    const Buffer e(e_);
    const Buffer eq(eq_);
    StackedGemmHostArgs stack = Describe(e.data(), eq.data<float>());
    const Buffer workspace(std::vector<std::uint8_t>(entry.workspace_size(stack), 0xFF));
    if (c_.edit) c_.edit(stack);
    const Status status = entry.launch(stack, workspace, {}, {.max_workgroups = c_.max_workgroups});
    HostTensor got = e_;
    e.Read(got);
    eq.Read(eq_);
    if (status) return Verify(got);
    return ::testing::AssertionFailure() << (std::ranges::equal(got, e_) ? status.message() : "a refusal wrote to E");
  }

 private:
  int Columns() const { return c_.n - c_.skip_n; }
  int PerRow() const { return format_.options.store == kAtomicAdd ? kTopK : 1; }
  bool HasIds() const { return format_.options.gather_a || c_.scatter || c_.layout == Rows::kIndexed; }

  // Among one group's scales of B, the line for one of its columns.
  int ScaleLine(int column) const {
    const int unit = std::max(format_.quant.b.rows, 1);
    const bool halves = format_.options.gated && !c_.interleaved;
    const int half = Columns() / 2;
    if (unit == kWhole) return !format_.options.gated ? 0 : halves ? column / half : column % 2;
    if (!halves) return (c_.skip_n % unit + column) / unit;
    const int lead = c_.skip_n / 2 % unit;
    return column / half * CeilDiv(lead + half, unit) + (lead + column % half) / unit;
  }

  template <class Element = void, class Range>
  Element* Upload(const Range& range) {
    return buffers_.emplace_back(range).template data<Element>();
  }

  StackedGemmHostArgs Describe(void* e, float* eq) {
    const std::int64_t m = c_.layout == Rows::kMasked ? tables_.capacity : std::ssize(tables_.owners);
    StackedGemmHostArgs stack{{Upload(a_), Upload(b_), e, Upload(aq_), Upload(bq_), c_.k_batch, m, c_.n, c_.k},
                              std::ssize(c_.rows)};
    stack.gemm.skip_K = c_.skip_k;
    if (format_.quant.a.rows == kWhole) stack.group_stride_AQ = 0;
    if (HasIds()) {
      stack.gemm.ids = {Upload<std::int32_t>(tables_.ids), tables_.id_count, format_.options.gather_a ? kTopK : 1,
                        c_.scatter ? PerRow() : 0};
    }
    stack.gemm.fusion = {c_.bias ? Upload(bias_) : nullptr,
                         c_.activation,
                         c_.interleaved,
                         c_.skip_n,
                         c_.weights ? Upload<float>(weights_) : nullptr,
                         SizeOf(format_.c) == 1 ? eq : nullptr};
    const auto* const table = Upload<std::int32_t>(tables_.table);
    if (c_.layout == Rows::kOffsets) stack.offsets = table;
    if (c_.layout == Rows::kMasked) stack.counts = table;
    if (c_.layout == Rows::kContiguous) stack.blocks = {table, c_.block_rows, true};
    if (c_.layout == Rows::kIndexed)
      stack.blocks = {table, c_.block_rows, false, Upload<std::int32_t>(tables_.used_rows)};
    return stack;
  }

  double Sum(int row, int column) const {
    const int group = tables_.owners[row];
    const int source = format_.options.gather_a ? tables_.ids[row] / kTopK : row;
    const auto& [a_block, b_block] = format_.quant;
    double sum = 0;
    for (int k = c_.skip_k; k < c_.k; ++k) {
      sum += a_(source, k) * (a_block.Exists() ? aq_(source / a_block.rows, k / a_block.k) : 1) *
             b_(group * Columns() + column, k - c_.skip_k) *
             (b_block.Exists() ? bq_(group * scale_lines_ + ScaleLine(column), k / b_block.k) : 1);
    }
    HostTensor rounded(format_.bias, 1, 1);
    rounded.Set(0, 0, sum);
    return rounded(0, 0) + (c_.bias ? bias_(group, column) : 0);
  }

  double Result(int row, int output) const {
    const double weight = c_.weights ? weights_(0, HasIds() ? tables_.ids[row] : row) : 1;
    if (!format_.options.gated) return weight * Sum(row, output);
    const int pair = output - c_.skip_n / 2;
    if (pair < 0) return 0;
    const double gate = Sum(row, c_.interleaved ? 2 * pair : pair);
    const double up = Sum(row, c_.interleaved ? 2 * pair + 1 : Columns() / 2 + pair);
    return weight * (own_gate_ ? gate - up / 2 : Activate(c_.activation, gate, up));
  }

  ::testing::AssertionResult Verify(const HostTensor& got) const {
    std::vector<std::vector<double>> expected(got.rows());
    for (int row = 0; row < std::ssize(tables_.owners); ++row) {
      if (tables_.owners[row] < 0) continue;
      std::vector<double>& line = expected[c_.scatter ? tables_.ids[row] / PerRow() : row];
      line.resize(outputs_);
      for (int j = 0; j < outputs_; ++j) line[j] += Result(row, j);
    }
    const detail::FloatFormat stored = detail::FormatOf(format_.c);
    const bool exact = format_.c == kFloat32 && (own_gate_ || !format_.options.gated);
    for (int row = 0; row < got.rows(); ++row) {
      const std::vector<double>& line = expected[row];
      if (line.empty() && !std::equal(got.At(row, 0), got.At(row, outputs_ - 1), e_.At(row, 0)))
        return ::testing::AssertionFailure() << "row " << row << " belongs to no group, but was written";
      for (int j = 0; j < std::ssize(line); ++j) {
        double scale = 1;
        double bound = exact ? 0 : 1e-5 + std::abs(line[j]) * (1e-5 + std::ldexp(1, -stored.mantissa_bits - 1));
        if (SizeOf(format_.c) == 1) {
          scale = eq_(row, j / 128);
          bound += scale / 1024;  // among the subnormals
          double peak = 0;
          for (int i = j / 128 * 128; i < std::min(j / 128 * 128 + 128, outputs_); ++i)
            peak = std::max(peak, std::abs(line[i]));
          if (!(std::abs(scale * detail::DecodeFloat(stored, stored.largest) - peak) <= 1e-5 * (1 + peak)))
            return ::testing::AssertionFailure()
                   << "row " << row << " has scale " << scale << " for a peak of " << peak;
        }
        if (std::abs(got(row, j) * scale - line[j]) <= bound) continue;
        return ::testing::AssertionFailure()
               << "(" << row << ", " << j << ") is " << got(row, j) * scale << ", not " << line[j];
      }
    }
    return ::testing::AssertionSuccess();
  }

  GemmFormat format_;
  FusedCase c_;
  bool own_gate_;
  RowTables tables_;
  int outputs_;
  int scale_lines_ = 0;
  HostTensor a_, b_, aq_, bq_, bias_, weights_, e_, eq_;  // B and its scales are N x K
  std::deque<Buffer> buffers_;
};

}  // namespace

::testing::AssertionResult Fuses(const Subject& subject, FusedCase the_case, bool own_gate) {
  const GemmFormat& format = subject.format;
  if (!format.fused) the_case.bias = the_case.weights = the_case.scatter = false;
  if (detail::IsFourBit(format.b)) the_case.skip_k = 0;
  if (!format.options.gated) {
    the_case.interleaved = false;
    the_case.skip_n = 0;
    the_case.activation = Activation::kSilu;
  }
  return Trial(format, the_case, own_gate).Run(subject.stack);
}

}  // namespace quilt::test
