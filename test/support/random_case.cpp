#include "support/random_case.hpp"

#include <algorithm>

namespace quilt::test {
namespace {

ScaleBlock DrawWeightScales(const ScaleBlock& finest, const Draw& draw) {
  const DataType type = std::array{finest.type, kFp16, kBf16}[draw(0, 2)];
  return {1, finest.VariesAlongK() ? finest.k << draw(0, 2) : kWhole, type};
}

}  // namespace

RandomCase DrawCase(const Subject& subject, int tiles, const Draw& draw) {
  const GemmFormat& format = subject.format;
  const GemmOptions& options = format.options;
  // Most cases are aligned, or few would reach the pipelined loops.
  const int unit = draw(0, 3) == 3 ? 1 : 32;
  const auto size = [&](int most, int multiple) { return detail::RoundUp(draw(0, most), multiple); };

  RandomCase drawn;
  Conditions& conditions = drawn.conditions;
  conditions.values = draw(0, 2) == 2 ? Values::kRandom : Values::kIntegers;
  conditions.groups = subject.groups;
  if (subject.groups == kAny)
    conditions.groups = std::array{kList, kBatch, kOffsets, kCounts}[draw(0, options.pad_m ? 3 : 1)];
  conditions.padding = unit * draw(0, 2);
  conditions.skew = unit * draw(0, 1);
  conditions.transposed_scales = draw(0, 1) != 0;
  conditions.launch = {draw(0, 3) != 3, draw(0, 9)};
  conditions.seed = draw(1, 9999);
  if (format.zero_points) {
    conditions.weight_scales = DrawWeightScales(format.quant.b, draw);
    conditions.zero_points = draw(0, 1) != 0;
  }

  drawn.shapes.resize(draw(1, 4));
  for (Shape& shape : drawn.shapes) {
    shape.m = size(draw(0, 1) == 0 ? 20 : tiles * subject.tile.m + 8, options.pad_m ? 1 : subject.tile.m);
    shape.n = size(tiles * subject.tile.n + 8, options.pad_n ? unit : subject.tile.n);
    shape.k = size(std::min(10 * subject.tile.k, 1280), options.pad_k ? unit : subject.tile.k);
    shape.k_batch = draw(0, options.split_k ? 4 : 1);
  }
  return drawn;
}

std::ostream& operator<<(std::ostream& out, const RandomCase& drawn) {
  for (const auto& [m, n, k, k_batch] : drawn.shapes) out << m << 'x' << n << 'x' << k << '/' << k_batch << ' ';
  const Conditions& conditions = drawn.conditions;
  return out << "with groups " << conditions.groups << ", padding " << conditions.padding << ", skew "
             << conditions.skew << " and seed " << conditions.seed;
}

std::vector<int> RunnableSubjects() {
  std::vector<int> indices;
  for (int index = 0; index < kSubjectCount; ++index) {
    if (SubjectAt(index).check_device != nullptr && SubjectAt(index).check_device()) indices.push_back(index);
  }
  return indices;
}

}  // namespace quilt::test
