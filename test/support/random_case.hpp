// Launches with everything drawn at random that a kernel leaves to run time.
#pragma once

#include <functional>
#include <ostream>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {

// A number from the first to the second, both included. Smaller draws give simpler cases.
using Draw = std::function<int(int, int)>;

struct RandomCase {
  std::vector<Shape> shapes;
  Conditions conditions;
};

// A group has up to about `tiles` tiles along M and along N.
RandomCase DrawCase(const Subject& subject, int tiles, const Draw& draw);

std::ostream& operator<<(std::ostream& out, const RandomCase& drawn);

// The indices of the subjects that this program has and can run here.
std::vector<int> RunnableSubjects();

}  // namespace quilt::test
