// An epilogue operation written outside the library.
#include <algorithm>

#include "demo.hpp"

namespace {

// The second parameter asks for one extra tensor, of bf16.
struct BiasRelu {
  QUILT_DEVICE float operator()(float sum, quilt::Bf16 bias) const {
    const float biased = sum + static_cast<float>(bias);
    return biased > 0 ? biased : 0;
  }
};

using Kernel = quilt::GemmKernel<quilt::GemmTile1DPartitioner<demo::Problem>, quilt::CompV4Pipeline<demo::Problem>,
                                 quilt::CShuffleEpilogue<demo::Problem, BiasRelu>>;

}  // namespace

int main() {
  const auto bias = quilt::HostTensor(quilt::DataType::kBf16, 1, demo::kN).FillIntegers(-20, 20, 3);
  const demo::Buffer device_bias(bias);
  return demo::Verify<Kernel>([&](double product, int /*m*/, int n) { return std::max(product + bias(0, n), 0.0); },
                              quilt::ExtraTensor{.ptr = device_bias.data(), .stride_m = 0, .stride_n = 1});
}
