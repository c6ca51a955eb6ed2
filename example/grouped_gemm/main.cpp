// Multiplies groups of random matrices in one launch, and checks the result. Run it with -help.
#include <algorithm>
#include <chrono>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "flags.hpp"
#include "variant.hpp"

namespace example {
namespace {

using quilt::HostTensor;
using Buffer = quilt::DeviceBuffer<AnyTarget>;

constexpr bool kSimulated = !QUILT_GPU_COMPILER;
constexpr int kNotBuilt = 3;          // the exit status on which ./dev builds the variant
constexpr double kMaxElements = 4e9;  // they all pass through host memory

void Require(const quilt::Status& status) {
  if (!status) throw std::runtime_error(status.message());
}

std::string VariantKey(Flags flags) {
  if (flags.target.empty() && kSimulated) flags.target = flags.pipeline == "specialized" ? "sm_90a" : "gfx942";
  if (flags.target.empty()) {
    Require(quilt::WithDeviceTarget<QUILT_EXAMPLE_TARGETS>([&]<class T>(T) {
      flags.target = T::kName;
      return quilt::Status();
    }));
  }
  const bool can_specialize = flags.target == "sm_90a" && flags.layouts.starts_with("RC") && flags.prec.size() <= 4;
  if (flags.pipeline.empty()) flags.pipeline = can_specialize ? "specialized" : "compv3";
  if (flags.pipeline == "specialized") {
    if (!can_specialize)
      throw std::invalid_argument(
          "-pipeline=specialized needs sm_90a, one type for A and B, and their default layouts");
  }
  if (flags.pipeline == "specialized" || flags.pipeline == "pingpong") flags.scheduler = "intrawave";  // they have none
  return flags.target + '-' + flags.pipeline + '-' + flags.scheduler + '-' + flags.prec + '-' + flags.out + '-' +
         flags.quant_mode + '-' + flags.layouts;
}

// A tensor and its copy on the device.
struct Operand {
  Operand(HostTensor tensor, Init init, double low, double high, std::uint32_t seed) : host(std::move(tensor)) {
    if (init == Init::kRandom) host.FillUniform(low, high, seed);
    if (init == Init::kLinear)
      host.Fill(
          [&](std::int64_t i, std::int64_t j) { return low + (high - low) * static_cast<double>((i + j) % 16) / 16; });
    if (init == Init::kOnes) host.Fill([](std::int64_t, std::int64_t) { return 1; });
    device = Buffer(host);
  }

  HostTensor host;
  Buffer device;
};

struct Group {
  Operand a, b, aq, bq;
  HostTensor c;
  Buffer device_c;
};

// A stride that is too short is left for the library to refuse.
HostTensor WithStride(const HostTensor& packed, std::int64_t stride) {
  const auto lines =
      static_cast<double>(packed.layout() == quilt::Layout::kRowMajor ? packed.rows() : packed.columns());
  if ((lines - 1) * static_cast<double>(stride) > kMaxElements)
    throw std::invalid_argument("a stride makes an operand larger than this example takes");
  return {packed.type(), packed.rows(), packed.columns(), packed.layout(), std::max(stride, packed.stride())};
}

Group MakeGroup(const quilt::GemmFormat& format, const GroupFlags& g, Init init, std::uint32_t seed) {
  const double reach = format.a == quilt::DataType::kInt8 ? 8 : 2;
  const HostTensor c = WithStride({format.c, g.m, g.n, format.options.c_layout}, g.stride_c);
  return {{WithStride({format.a, g.m, g.k, format.options.a_layout}, g.stride_a), init, -reach, reach, seed},
          {WithStride({format.b, g.k, g.n, format.options.b_layout}, g.stride_b), init, -reach, reach, seed + 1},
          {WithStride(quilt::MakeAScales(format.quant, g.m, g.k), g.stride_aq), init, 0.25, 1, seed + 2},
          {WithStride(quilt::MakeBScales(format.quant, g.k, g.n), g.stride_bq), init, 0.25, 1, seed + 3},
          c,
          Buffer(c)};
}

void Run(const Flags& flags, const Variant& variant, bool short_fp8_sums) {
  double operations = 0;
  double elements = 0;
  for (const GroupFlags& g : flags.groups) {
    operations += 2 * static_cast<double>(g.m * g.n) * static_cast<double>(g.k);
    elements += static_cast<double>(g.m * g.k + g.k * g.n + g.m * g.n);
  }
  if (elements > kMaxElements)
    throw std::invalid_argument("Ms, Ns and Ks come to more than the 4e9 elements that this example takes");
  Require(variant.check_device());
  std::cout << variant.name << (kSimulated ? ", simulated: " : ": ") << flags.groups.size() << " groups, "
            << operations / 1e9 << " GFLOP\n"
            << std::flush;

  std::vector<Group> groups;
  std::vector<quilt::QuantGroupedGemmHostArgs> args;
  for (const GroupFlags& g : flags.groups) {
    const Group& group = groups.emplace_back(MakeGroup(variant.format, g, flags.init, 4 * groups.size()));
    args.push_back(quilt::QuantGroupedGemmHostArgs{.a_ptr = group.a.device.data(),
                                                   .b_ptr = group.b.device.data(),
                                                   .e_ptr = group.device_c.data(),
                                                   .aq_ptr = group.aq.device.data(),
                                                   .bq_ptr = group.bq.device.data(),
                                                   .k_batch = g.k_batch,
                                                   .M = g.m,
                                                   .N = g.n,
                                                   .K = g.k,
                                                   .stride_A = g.stride_a,
                                                   .stride_B = g.stride_b,
                                                   .stride_E = g.stride_c,
                                                   .stride_AQ = g.stride_aq,
                                                   .stride_BQ = g.stride_bq});
  }
  const Buffer workspace(variant.workspace_size(args));
  const auto launch = [&](std::int64_t times) {
    for (std::int64_t i = 0; i < times; ++i)
      Require(variant.launch(args, workspace, {}, quilt::LaunchOptions{.persistent = flags.persistent}));
    Require(AnyTarget::Synchronize());
    return std::chrono::steady_clock::now();
  };
  const auto start = launch(flags.warmup);
  const double seconds =
      std::chrono::duration<double>(launch(flags.repeat) - start).count() / static_cast<double>(flags.repeat);
  if (!kSimulated)
    std::cout << seconds * 1e6 << " us a launch, the host's part included; " << operations / seconds / 1e12
              << " TFLOP/s\n";

  for (std::size_t g = 0; g < groups.size() && flags.validate; ++g) {
    Group& group = groups[g];
    group.device_c.Read(group.c);
    const quilt::ReferenceGemm reference(group.a.host, group.b.host, variant.format.quant, group.aq.host, group.bq.host,
                                         {args[g].k_batch, short_fp8_sums});
    if (const quilt::Status status = reference.Check(group.c); !status)
      throw std::runtime_error("group " + std::to_string(g) + ": " + status.message());
  }
  std::cout << (flags.validate ? "verified against the reference\n" : "finished, with no validation\n");
}

int Main(int argc, char** argv) {
  const Flags flags = ParseFlags(argc, argv, kSimulated);
  if (flags.help) {
    std::cout << Usage();
    return 0;
  }
  const std::string key = VariantKey(flags);
  if (flags.print_variant) {
    std::cout << key << '\n';
    return Variants().contains(key) ? 0 : kNotBuilt;
  }
  if (!Variants().contains(key)) {
    std::cerr << "error: this kernel is not built in; use ./dev example, or configure with -DQUILT_EXAMPLE_VARIANTS="
              << key << '\n';
    return kNotBuilt;
  }
  Run(flags, Variants().at(key),
      key.find("specialized") != std::string::npos && (flags.prec == "fp8" || flags.prec == "bf8"));
  return 0;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  try {
    return example::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
