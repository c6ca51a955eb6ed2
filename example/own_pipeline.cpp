// A pipeline and an epilogue written outside the library.
#include "demo.hpp"

namespace {

// One step is multiplied from LDS while the next waits in registers.
template <class Problem>
struct PlainPipeline : quilt::PipelineBase<Problem, PlainPipeline<Problem>> {
  template <class Source, class Mma, class Buffers>
  QUILT_DEVICE static void Run(const Source& source, Mma& mma, Buffers& buffers) {
    using T = typename Problem::Target;
    typename Source::Stage stage{buffers.data()};
    auto staged = source.LoadFirst();
    for (int k = 0; k < source.steps(); ++k) {
      T::SyncWorkgroup();
      source.Write(staged, stage);
      source.Reload(staged, k + 1);
      T::SyncWorkgroup();
      mma.Multiply(mma.Fetch(stage));
    }
  }
};

// Each lane stores its own elements of a float E, one at a time.
template <class Problem>
struct PlainEpilogue : quilt::EpilogueBase<Problem> {
  template <class Accumulator, class Waves>
  QUILT_DEVICE static void Store(const quilt::QuantGroupedGemmHostArgs& group, const quilt::Work& work, Accumulator acc,
                                 Waves& /*waves*/) {
    float* const corner = static_cast<float*>(group.e_ptr) + work.row * group.stride_E + work.column;
    acc.ForEach([&](int i, int j) {
      if (acc.rows[i] < work.rows && acc.columns[j] < work.columns)
        Problem::Target::StoreGlobal(corner + acc.rows[i] * group.stride_E + acc.columns[j], acc(i, j));
    });
  }
};

using Kernel = quilt::GemmKernel<quilt::GemmTile1DPartitioner<demo::Problem>, PlainPipeline<demo::Problem>,
                                 PlainEpilogue<demo::Problem>>;

}  // namespace

int main() {
  static_assert(quilt::IsPipeline<PlainPipeline<demo::Problem>> && quilt::IsEpilogue<PlainEpilogue<demo::Problem>>);
  return demo::Verify<Kernel>([](double product, int /*m*/, int /*n*/) { return product; });
}
