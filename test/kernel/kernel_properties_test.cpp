// Any kernel matches the reference, whatever its groups, strides, slices and order of waves.
#include "support/properties.hpp"
#include "support/random_case.hpp"

namespace quilt::test {
namespace {

RC_GTEST_PROP(AnyKernel, MatchesTheReferenceAndWritesNothingElse, ()) {
  const Subject& subject = SubjectAt(*rc::gen::elementOf(RunnableSubjects()));
  const RandomCase drawn = DrawCase(subject, 1, Between);
  RC_LOG() << drawn;
  Simulator::options.compute_units = Between(1, 12);
  const ::testing::AssertionResult result = Experiment(subject, drawn.shapes, drawn.conditions).Run();
  Simulator::options = {};
  if (!result) RC_FAIL(result.message());
}

}  // namespace
}  // namespace quilt::test
