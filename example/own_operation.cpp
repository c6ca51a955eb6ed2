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

// CK Tile's form works too. Its call operator is a template, so WithExtras gives the type of `d`.
struct Bilinear {
  float alpha;
  float beta;

  template <class E, class C, class D>
  QUILT_DEVICE void operator()(E& e, const C& c, const D& d) const {
    e = alpha * c + beta * static_cast<float>(d);
  }
};

template <class Operation>
using Kernel = quilt::GemmKernel<quilt::GemmTile1DPartitioner<demo::Problem>, quilt::CompV4Pipeline<demo::Problem>,
                                 quilt::CShuffleEpilogue<demo::Problem, Operation>>;

}  // namespace

int main() {
  const auto bias = quilt::HostTensor(quilt::DataType::kBf16, 1, demo::kN).FillIntegers(-20, 20, 3);
  const demo::Buffer device_bias(bias);
  const quilt::ExtraTensor extra{.ptr = device_bias.data(), .stride_m = 0, .stride_n = 1};
  const auto relu = [&](double product, int /*m*/, int n) { return std::max(product + bias(0, n), 0.0); };
  const auto bilinear = [&](double product, int /*m*/, int n) { return 2 * product - bias(0, n); };
  return demo::Verify<Kernel<BiasRelu>>(relu, extra) +
         demo::Verify<Kernel<quilt::WithExtras<Bilinear, quilt::Bf16>>>(bilinear, extra, Bilinear{2, -1});
}
