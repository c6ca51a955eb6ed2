// Sets up a launch of any Subject, and checks what it wrote.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "support/subject.hpp"

namespace quilt::test {

struct Shape {
  std::int64_t m;
  std::int64_t n = 128;
  std::int64_t k = 128;
  std::int64_t k_batch = 0;
};

enum class Values {
  kOnes,
  kIntegers,  // small ones, with scales that are powers of two: results must be exact
  kRandom,    // results must be within the reference's bound
};

struct Conditions {
  Values values = Values::kIntegers;
  Groups groups = kAny;  // kAny: the subject's own kind, or else a list
  int padding = 0;       // elements of NaN after each line of every operand
  int skew = 0;          // elements by which each operand is off its alignment
  bool transposed_scales = false;
  LaunchOptions launch{};
  std::uint32_t seed = 1;
  ScaleBlock weight_scales{};  // for int4 weights, in place of the kernel's
  bool zero_points = true;     // if the kernel takes them
};

// One group's operands on the host. With offsets, all groups use the first one's A, AQ, residual and E.
struct Operands {
  HostTensor a, b, aq, bq, bz, bias, residual, e;
};

// Outputs start as NaN between guard bytes, unless the kernel adds to them, and the workspace starts dirty.
// A stack takes N, K and k_batch from its first shape.
class Experiment {
 public:
  Experiment(const Subject& subject, std::vector<Shape> shapes, const Conditions& conditions = {});
  ~Experiment();

  // Tests may edit these and then Upload again, which keeps every device address.
  std::vector<Operands> operands;
  std::vector<std::int32_t> table;  // of offsets or counts
  void Upload();

  // Tests may edit whichever of these is in use.
  std::vector<QuantGroupedGemmHostArgs> list;
  StackedGemmHostArgs stack;
  Workspace workspace;
  std::uint32_t schedule = 0;  // changes the order in which the simulator runs workgroups and waves

  Status Launch(Stream stream = {});
  // Launches, and checks the results against the operands and that nothing else changed.
  ::testing::AssertionResult Run();
  ::testing::AssertionResult Verify();
  ::testing::AssertionResult NothingWasWritten();
  // E as it is now on the device.
  HostTensor Output(int group = 0);

 private:
  struct Device;

  ::testing::AssertionResult VerifyPoisoned();
  ::testing::AssertionResult VerifyRows(int group, std::int64_t first, std::int64_t end, const HostTensor& got,
                                        HostTensor& accepted) const;

  const Subject& subject_;
  GemmFormat format_;
  std::vector<Shape> shapes_;
  Conditions conditions_;
  std::unique_ptr<Device> device_;
};

// Runs the shapes in as few launches as the subject allows, rounded up where it has no padding.
::testing::AssertionResult Multiplies(const Subject& subject, std::vector<Shape> shapes,
                                      const Conditions& conditions = {});

// Whether every element is `value`.
::testing::AssertionResult AllAre(const HostTensor& tensor, double value);

}  // namespace quilt::test
