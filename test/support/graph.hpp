// Launches captured in a graph. Only GPU builds have them.
#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "support/experiment.hpp"

namespace quilt::test {

// Capture fails if the launch allocates, synchronizes or copies from the host.
class Graph {
 public:
  explicit Graph(Experiment& experiment) : Graph([&](Stream stream) { return experiment.Launch(stream); }) {}
  explicit Graph(const std::function<Status(Stream)>& launch) {
    EXPECT_EQ(hipStreamCreate(&stream_), hipSuccess);
    EXPECT_EQ(hipStreamBeginCapture(stream_, hipStreamCaptureModeGlobal), hipSuccess);
    EXPECT_TRUE(launch(stream_));
    EXPECT_EQ(hipStreamEndCapture(stream_, &graph_), hipSuccess);
    EXPECT_EQ(hipGraphInstantiateWithFlags(&replay_, graph_, 0), hipSuccess);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    EXPECT_EQ(hipGraphExecDestroy(replay_), hipSuccess);
    EXPECT_EQ(hipGraphDestroy(graph_), hipSuccess);
    EXPECT_EQ(hipStreamDestroy(stream_), hipSuccess);
  }

  // The stream is a blocking one, so the experiment's copies wait for it.
  void Replay() const { EXPECT_EQ(hipGraphLaunch(replay_, stream_), hipSuccess); }

 private:
  hipStream_t stream_{};
  hipGraph_t graph_{};
  hipGraphExec_t replay_{};
};

}  // namespace quilt::test
