#include "support/experiment.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>
#include <utility>

namespace quilt::test {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

constexpr std::size_t kGuardBytes = 256;
constexpr std::byte kGuard{0xA5};

// One kind of operand for all groups, at a fixed pitch. Only outputs have guard bytes: an input ends where its
// allocation does, so the simulator and compute-sanitizer see a read past it.
class Arena {
 public:
  void Write(const std::vector<HostTensor>& tensors, int skew, std::size_t guard, bool one_block) {
    const int size = tensors.empty() ? 1 : SizeOf(tensors[0].type());
    one_block_ = one_block;
    lead_ = guard + std::size_t{1} * skew * size;
    pitch_ = tensors.empty() ? 0 : detail::RoundUp(std::span(tensors[0]).size(), 16 * size) + guard;
    images_.assign(one_block ? 1 : tensors.size(), {});
    for (std::size_t g = 0; g < tensors.size(); ++g) {
      std::vector<std::byte>& image = images_[one_block ? 0 : g];
      if (std::span(tensors[g]).empty()) continue;
      image.resize(Offset(g), kGuard);
      image.insert(image.end(), tensors[g].begin(), tensors[g].end());
      image.resize(image.size() + guard, kGuard);
    }
    for (std::size_t i = buffers_.size(); i < images_.size(); ++i) buffers_.emplace_back(images_[i].size());
    for (std::size_t i = 0; i < images_.size(); ++i) buffers_[i].Write(images_[i]);
    group_stride_ = tensors.size() > 1 ? static_cast<std::int64_t>(pitch_) / size : 0;
  }

  // Null for an empty operand.
  void* Pointer(std::size_t group) const {
    auto* const base = buffers_[one_block_ ? 0 : group].data<std::byte>();
    return base == nullptr ? nullptr : base + Offset(group);
  }
  std::int64_t group_stride() const { return group_stride_; }

  void Read(std::size_t group, HostTensor& tensor) const {
    if (std::span(tensor).empty()) return;
    if (const Status status = AnyTarget::Copy(tensor.data(), Pointer(group), std::span(tensor).size()); !status) {
      throw std::runtime_error(status.message());
    }
  }

  // Whether the device holds what was written, but with these tensors in place of the first ones.
  bool Holds(const std::vector<HostTensor>& tensors) const {
    auto expected = images_;
    for (std::size_t g = 0; g < tensors.size(); ++g) {
      if (!std::span(tensors[g]).empty()) std::ranges::copy(tensors[g], &expected[one_block_ ? 0 : g][Offset(g)]);
    }
    auto actual = images_;
    for (std::size_t i = 0; i < actual.size(); ++i) buffers_[i].Read(actual[i]);
    return actual == expected;
  }

 private:
  std::size_t Offset(std::size_t group) const { return lead_ + (one_block_ ? group * pitch_ : 0); }

  bool one_block_ = false;
  std::size_t lead_ = 0;
  std::size_t pitch_ = 0;
  std::int64_t group_stride_ = 0;
  std::vector<std::vector<std::byte>> images_;
  std::vector<Buffer> buffers_;
};

Operands MakeOperands(const GemmFormat& format, const Shape& shape, const Conditions& conditions, std::uint32_t seed) {
  const auto padded = [&](const HostTensor& packed) {
    return HostTensor(packed.type(), packed.rows(), packed.columns(), packed.layout(),
                      packed.stride() + conditions.padding);
  };
  const bool flip = conditions.transposed_scales;
  const HostTensor bq = padded(MakeBScales(format.quant, shape.k, shape.n, flip ? kRowMajor : kColumnMajor));
  const bool zero_points = conditions.zero_points && format.zero_points;
  Operands made{
      padded({format.a, shape.m, shape.k, format.options.a_layout}),
      padded({format.b, shape.k, shape.m == 0 && conditions.groups == kList ? 0 : shape.n, format.options.b_layout}),
      padded(MakeAScales(format.quant, shape.m, shape.k, flip ? kColumnMajor : kRowMajor)),
      bq,
      zero_points ? HostTensor(kInt8, bq.rows(), bq.columns(), bq.layout(), bq.stride()) : HostTensor(),
      {kBf16, 1, format.extra_bytes[0] != 0 ? shape.n : 0},
      {kFloat32, shape.m, format.extra_bytes[0] != 0 ? shape.n : 0, kColumnMajor},
      padded({format.c, shape.m, shape.n, format.options.c_layout})};

  std::minstd_rand random(seed);
  const auto pick = [&](double one, int low, int high, double reach) {
    return [&, one, low, high, reach](std::int64_t, std::int64_t) -> double {
      if (conditions.values == Values::kOnes) return one;
      if (conditions.values == Values::kIntegers) return low + static_cast<int>(random() % (high - low + 1));
      return std::uniform_real_distribution<double>(-reach, reach)(random);
    };
  };
  for (HostTensor* operand : {&made.a, &made.b}) {
    const DataType type = operand->type();
    operand->Fill(detail::IsFourBit(type) ? pick(1, -8, 7, 8) : pick(1, -4, 4, type == kInt8 ? 128 : 2));
  }
  made.bz.Fill(pick(0, -8, 7, 7));
  const double least_scale = format.a == kInt8 && conditions.values == Values::kRandom ? -3 : 0;
  for (HostTensor* scales : {&made.aq, &made.bq}) {
    scales->Fill([&](std::int64_t i, std::int64_t j) { return std::exp2(pick(0, -1, 1, 1)(i, j) + least_scale); });
  }
  if (format.a == kInt8 && format.c == kFp16) made.a.Fill(pick(1, -4, 4, 4));  // or the results would overflow
  made.bias.Fill(pick(1, -9, 9, 0));
  made.residual.Fill(pick(0, -9, 9, 0));
  if (format.options.store == kAtomicAdd) made.e.Fill(pick(0, -9, 9, 0));
  if (format.options.sparse_a) {
    for (std::int64_t i = 0; i < shape.m * detail::CeilDiv(shape.k, 4); ++i) {
      std::array<std::int64_t, 4> places = {0, 1, 2, 3};
      std::ranges::shuffle(places, random);
      for (const std::int64_t place : {places[0], places[1]}) {
        if (const std::int64_t k = i / shape.m * 4 + place; k < shape.k) made.a.Set(i % shape.m, k, 0);
      }
    }
  }
  return made;
}

HostTensor RowsOf(const HostTensor& tensor, std::int64_t first, std::int64_t end) {
  return HostTensor(tensor.type(), end - first, tensor.columns()).Fill([&](std::int64_t i, std::int64_t j) {
    return tensor(first + i, j);
  });
}

HostTensor LessZeroPoints(const QuantType& quant, const Operands& weights) {
  if (weights.bz.rows() == 0) return weights.b;
  return HostTensor(kInt8, weights.b.rows(), weights.b.columns()).Fill([&](std::int64_t k, std::int64_t n) {
    return weights.b(k, n) - weights.bz(k / quant.b.k, n);
  });
}

// In float, which is exact for these values and fast enough for the large cases.
std::vector<float> ExactProduct(const QuantType& quant, const HostTensor& a, const HostTensor& aq,
                                const Operands& weights) {
  const std::int64_t n = weights.b.columns();
  const HostTensor values = LessZeroPoints(quant, weights);
  std::vector<float> b(a.columns() * n);
  for (std::int64_t k = 0; k < a.columns(); ++k) {
    for (std::int64_t j = 0; j < n; ++j) {
      b[k * n + j] =
          static_cast<float>(values(k, j) * (quant.b.Exists() ? weights.bq(k / quant.b.k, j / quant.b.rows) : 1));
    }
  }
  std::vector<float> product(a.rows() * n);
  for (std::int64_t k = 0; k < a.columns(); k += 32) {
    for (std::int64_t i = 0; i < a.rows(); ++i) {
      for (std::int64_t l = k; l < std::min(k + 32, a.columns()); ++l) {
        const auto x = static_cast<float>(a(i, l) * (quant.a.Exists() ? aq(i / quant.a.rows, l / quant.a.k) : 1));
        std::transform(&b[l * n], &b[l * n] + n, &product[i * n], &product[i * n],
                       [x](float y, float sum) { return sum + x * y; });
      }
    }
  }
  return product;
}

double RoundTo(DataType type, double value) {
  const std::uint32_t bits = detail::EncodeElement(type, value);
  return detail::ReadElement(type, &bits, 0);
}

}  // namespace

Subject& SubjectAt(int index) {
  static std::array<Subject, kSubjectCount> subjects;
  return subjects.at(index);
}

std::string WhyNot(const Subject& subject) {
  if (subject.check_device != nullptr) return subject.check_device().message();
  if (!subject.absent.empty()) return subject.absent;
  ADD_FAILURE() << "the build lacks a kernel that this test names";
  return "it was not built";
}

struct Experiment::Device {
  Arena a, b, aq, bq, bz, bias, residual, e;
  Buffer table;
  Buffer workspace;
};

Experiment::Experiment(const Subject& subject, std::vector<Shape> shapes, const Conditions& conditions)
    : subject_(subject),
      format_(subject.format),
      shapes_(std::move(shapes)),
      conditions_(conditions),
      device_(std::make_unique<Device>()) {
  if (conditions.weight_scales.Exists()) format_.quant.b = conditions.weight_scales;
  Groups& kind = conditions_.groups;
  if (kind == kAny) kind = subject.groups == kAny ? kList : subject.groups;
  std::int64_t total = 0;
  std::int64_t most = 0;
  for (const Shape& shape : shapes_) {
    total += shape.m;
    most = std::max(most, shape.m);
    table.push_back(static_cast<std::int32_t>(kind == kOffsets ? total : shape.m));
  }
  for (std::size_t g = 0; g < shapes_.size(); ++g) {
    if (kind != kList)
      shapes_[g] = {kind != kOffsets ? most : g == 0 ? total : 0, shapes_[0].n, shapes_[0].k, shapes_[0].k_batch};
    operands.push_back(MakeOperands(format_, shapes_[g], conditions_, conditions.seed * 7919 + g));
  }
  device_->table = Buffer(table);
  Upload();
}

Experiment::~Experiment() = default;

void Experiment::Upload() {
  const GemmOptions& options = subject_.format.options;
  const Groups kind = conditions_.groups;
  Device& device = *device_;
  const auto write = [&](Arena& arena, HostTensor Operands::* member, bool per_group, std::size_t guard = 0) {
    const bool compress = member == &Operands::a && options.sparse_a;
    const bool shuffle = member == &Operands::b && options.preshuffled_b;
    std::vector<HostTensor> tensors;
    for (const Operands& group : operands) {
      tensors.push_back(shuffle ? PreshuffleB(group.b) : group.*member);
      EXPECT_TRUE(!compress || CompressSparseA(group.a, tensors.back()));
      if (kind == kOffsets && !per_group) break;
    }
    arena.Write(tensors, compress || shuffle ? 0 : conditions_.skew, guard, kind != kList);
  };
  write(device.a, &Operands::a, false);
  write(device.b, &Operands::b, true);
  write(device.aq, &Operands::aq, false);
  write(device.bq, &Operands::bq, true);
  write(device.bz, &Operands::bz, true);
  write(device.bias, &Operands::bias, true);
  write(device.residual, &Operands::residual, false);
  write(device.e, &Operands::e, false, kGuardBytes);
  device.table.Write(table);

  list.clear();
  for (std::size_t g = 0; g < (kind == kList ? operands.size() : std::min<std::size_t>(operands.size(), 1)); ++g) {
    const Operands& host = operands[g];
    const auto stride = [&](const HostTensor& tensor, bool packed = false) {
      return conditions_.padding == 0 || packed ? 0 : tensor.stride();
    };
    list.push_back(QuantGroupedGemmHostArgs{
        device.a.Pointer(g),
        device.b.Pointer(g),
        device.e.Pointer(g),
        device.aq.Pointer(g),
        device.bq.Pointer(g),
        shapes_[g].k_batch,
        shapes_[g].m,
        shapes_[g].n,
        shapes_[g].k,
        host.aq.columns(),
        host.bq.rows(),
        stride(host.a, options.sparse_a),
        stride(host.b, options.preshuffled_b),
        stride(host.e),
        stride(host.aq),
        stride(host.bq),
        host.aq.layout(),
        host.bq.layout(),
        {{{device.bias.Pointer(g), 0, 1, device.bias.group_stride()},
          {device.residual.Pointer(g), 1, host.residual.stride(), device.residual.group_stride()}}},
        device.bz.Pointer(g),
        conditions_.weight_scales});
  }
  stack = {list.empty() ? QuantGroupedGemmHostArgs{} : list[0],
           std::ssize(operands),
           kind == kOffsets ? device.table.data<std::int32_t>() : nullptr,
           kind == kCounts ? device.table.data<std::int32_t>() : nullptr,
           device.a.group_stride(),
           device.b.group_stride(),
           device.e.group_stride(),
           device.aq.group_stride(),
           device.bq.group_stride()};

  const std::vector dirt(kind == kList ? subject_.list.workspace_size(list) : subject_.stack.workspace_size(stack),
                         std::byte{0xFF});
  if (device.workspace.size() != dirt.size()) device.workspace = Buffer(dirt.size());
  device.workspace.Write(dirt);
  workspace = device.workspace;
}

Status Experiment::Launch(Stream stream) {
#if !QUILT_TEST_GPU
  Simulator::options.seed = conditions_.seed + schedule;
#endif
  return conditions_.groups == kList ? subject_.list.launch(list, workspace, stream, conditions_.launch)
                                     : subject_.stack.launch(stack, workspace, stream, conditions_.launch);
}

AssertionResult Experiment::Run() {
  const Status status = Launch();
  return status ? Verify() : AssertionFailure() << subject_.name << ": " << status;
}

HostTensor Experiment::Output(int group) {
  HostTensor tensor = operands[group].e;
  device_->e.Read(group, tensor);
  return tensor;
}

AssertionResult Experiment::NothingWasWritten() {
  return device_->e.Holds({}) ? AssertionSuccess() : AssertionFailure() << "the output changed";
}

AssertionResult Experiment::Verify() {
  const Groups kind = conditions_.groups;
  if (kind == kOffsets && !table.empty() &&
      (!std::ranges::is_sorted(table) || table.front() < 0 || table.back() > operands[0].e.rows()))
    return VerifyPoisoned();
  std::vector<HostTensor> accepted;
  HostTensor got;
  std::int64_t end = 0;
  for (int g = 0; g < std::ssize(operands); ++g) {
    if (kind != kOffsets || g == 0) {
      got = Output(g);
      accepted.push_back(operands[g].e);
    }
    const std::int64_t first = kind == kOffsets ? end : 0;
    end = kind == kOffsets || kind == kCounts ? std::clamp<std::int64_t>(table[g], first, got.rows()) : got.rows();
    if (AssertionResult result = VerifyRows(g, first, end, got, accepted.back()); !result) {
      return result << " in group " << g << " (" << end - first << " x " << shapes_[g].n << " x " << shapes_[g].k
                    << ") of " << subject_.name;
    }
  }
  if (device_->e.Holds(accepted)) return AssertionSuccess();
  return AssertionFailure() << subject_.name << " wrote to guard bytes, padding or rows of no group";
}

// An output that starts as NaN has every bit set, which is not the NaN that a kernel writes.
AssertionResult Experiment::VerifyPoisoned() {
  HostTensor expected = operands[0].e;
  expected.Fill([&](auto, auto) { return format_.c == kInt32 ? -0x1p31 : NAN; });
  return device_->e.Holds({expected}) ? AssertionSuccess() : AssertionFailure() << "bad offsets did not give just NaN";
}

// Copies the elements that it finds right to `accepted`.
AssertionResult Experiment::VerifyRows(int group, std::int64_t first, std::int64_t end, const HostTensor& got,
                                       HostTensor& accepted) const {
  if (first == end || got.columns() == 0) return AssertionSuccess();
  const GemmFormat& format = format_;
  const Operands& weights = operands[group];
  const Operands& tokens = operands[conditions_.groups == kOffsets ? 0 : group];
  const HostTensor a = RowsOf(tokens.a, first, end);
  const HostTensor aq = format.quant.a.rows == 1 ? RowsOf(tokens.aq, first, end) : tokens.aq;
  if (conditions_.values == Values::kRandom) {
    const ReferenceGemm reference(a, LessZeroPoints(format.quant, weights), format.quant, aq, weights.bq,
                                  {shapes_[group].k_batch, subject_.short_fp8_sums});
    if (const Status status = reference.Check(RowsOf(got, first, end)); !status) return AssertionFailure() << status;
  }
  const auto product =
      conditions_.values == Values::kRandom ? std::vector<float>() : ExactProduct(format.quant, a, aq, weights);
  for (std::int64_t m = first; m < end; ++m) {
    for (std::int64_t n = 0; n < got.columns(); ++n) {
      std::memcpy(accepted.At(m, n), got.At(m, n), SizeOf(format.c));
      if (product.empty()) continue;
      const double extras = format.extra_bytes[0] != 0 ? weights.bias(0, n) + tokens.residual(m, n) : 0;
      double expected = RoundTo(format.c, product[(m - first) * got.columns() + n] + extras);
      if (format.options.store == kAtomicAdd) expected = RoundTo(format.c, expected + tokens.e(m, n));
      if (got(m, n) == expected || (std::isnan(expected) && std::isnan(got(m, n)))) continue;
      return AssertionFailure() << "E[" << m << ", " << n << "] is " << got(m, n) << ", not " << expected;
    }
  }
  return AssertionSuccess();
}

AssertionResult Multiplies(const Subject& subject, std::vector<Shape> shapes, const Conditions& conditions) {
  const GemmOptions& options = subject.format.options;
  for (Shape& shape : shapes) {
    if (!options.pad_m) shape.m = detail::RoundUp(shape.m, subject.tile.m);
    if (!options.pad_n) shape.n = detail::RoundUp(shape.n, subject.tile.n);
    if (!options.pad_k) shape.k = detail::RoundUp(shape.k, subject.tile.k);
  }
  const Groups kind = conditions.groups == kAny ? subject.groups : conditions.groups;
  for (auto first = shapes.begin(); first != shapes.end();) {
    const auto end = std::find_if(first, shapes.end(), [&](const Shape& shape) {
      return kind != kList && kind != kAny &&
             (shape.n != first->n || shape.k != first->k || shape.k_batch != first->k_batch);
    });
    if (AssertionResult result = Experiment(subject, {first, end}, conditions).Run(); !result) return result;
    first = end;
  }
  return AssertionSuccess();
}

AssertionResult AllAre(const HostTensor& tensor, double value) {
  for (std::int64_t i = 0; i < tensor.rows() * tensor.columns(); ++i) {
    const double element = tensor(i / tensor.columns(), i % tensor.columns());
    if (element != value) return AssertionFailure() << "element " << i << " is " << element << ", not " << value;
  }
  return tensor.rows() * tensor.columns() > 0 ? AssertionSuccess() : AssertionFailure() << "the tensor is empty";
}

}  // namespace quilt::test
