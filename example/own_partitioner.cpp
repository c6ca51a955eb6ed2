// A partitioner written outside the library.
#include "demo.hpp"

namespace {

// Runs along each row of tiles and back along the next, so that consecutive tiles always share an operand.
template <class Problem>
struct SnakePartitioner : quilt::TileGrid<Problem> {
  using quilt::TileGrid<Problem>::TileGrid;

  constexpr quilt::TileIndex GetOutputTileIndex(int id) const {
    const int m = id / this->TilesN();
    const int n = id % this->TilesN();
    return {m, m % 2 == 0 ? n : this->TilesN() - 1 - n};
  }
};

// It could stand alone; here it gives the order in which tickets are served.
using Partitioner = quilt::TicketTilePartitioner<demo::Problem, SnakePartitioner<demo::Problem>>;
using Kernel =
    quilt::GemmKernel<Partitioner, quilt::CompV3Pipeline<demo::Problem>, quilt::CShuffleEpilogue<demo::Problem>>;

}  // namespace

int main() {
  return demo::Verify<Kernel>([](double product, int /*m*/, int /*n*/) { return product; });
}
