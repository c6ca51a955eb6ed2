#include "flags.hpp"

#include <getopt.h>
#include <quilt/core/limits.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <iomanip>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string_view>

namespace example {
namespace {

struct Flag {
  const char* name;
  const char* values;  // the choices, between bars, or a description
  const char* meaning;
};

constexpr auto kFlags = std::to_array<Flag>({
    {"Ms", "list", "rows of each group; a list has one number, or one for each group"},
    {"Ns", "list", "columns of each group (256)"},
    {"Ks", "list", "depth of each group (512)"},
    {"stride_As", "list", "in elements; 0, the default, is packed"},
    {"stride_Bs", "list", ""},
    {"stride_Cs", "list", ""},
    {"stride_AQs", "list", ""},
    {"stride_BQs", "list", ""},
    {"group_count", "number", "the length of the lists, or else 8"},
    {"kbatch", "list", "the most slices of K (1)"},
    {"a_layout", "R|C", "row- or column-major"},
    {"b_layout", "C|R", ""},
    {"c_layout", "R|C", ""},
    {"prec", "fp8|bf8|fp16|bf16|int8|fp16fp8|bf16fp8", "the types of A and B"},
    {"out", "bf16|fp16|float32|int32", "the type of C; fp16 when A is"},
    {"quant_mode", "abquant|tensor|rowcol|aquant|bquant|none", "none when B has 16 bits"},
    {"pipeline", "compv3|mem|compv4|pingpong|specialized", "specialized on sm_90a, where it can"},
    {"scheduler", "intrawave|interwave", ""},
    {"target", "gfx942|gfx90a|gfx950|gfx1100|gfx1201|gfx1250|sm_90a", "the device's, if there is one"},
    {"persistent", "1|0", ""},
    {"init", "0|1|2", "random, linear, or ones"},
    {"validate", "1|0", "against a reference on the CPU"},
    {"warmup", "number", "untimed launches (10; simulated, 0)"},
    {"repeat", "number", "timed launches (100; simulated, 1)"},
    {"print_variant", nullptr, "name the kernel that these flags need, and stop"},
    {"help", nullptr, ""},
});

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text + separator);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

class CommandLine {
 public:
  CommandLine(int argc, char** argv) {
    std::vector<option> options;
    options.reserve(kFlags.size() + 1);
    for (const Flag& flag : kFlags)
      options.push_back({flag.name, flag.values != nullptr ? required_argument : no_argument, nullptr, 0});
    options.push_back({});
    opterr = 0;
    for (int index = 0; optind < argc;) {
      const std::string word = argv[optind];
      const int code = getopt_long_only(argc, argv, "+:", options.data(), &index);
      if (code != 0) throw std::invalid_argument(word + (code == ':' ? " needs a value" : " is not a flag"));
      given_[kFlags[index].name] = optarg != nullptr ? optarg : "";
    }
  }

  bool Has(const std::string& name) const { return given_.contains(name); }

  std::string Choice(const std::string& name, const std::string& otherwise) const {
    if (!Has(name)) return otherwise;
    const std::string choices = std::ranges::find(kFlags, name, &Flag::name)->values;
    if (std::ranges::count(Split(choices, '|'), given_.at(name)) == 0) Refuse(name, "must be one of " + choices);
    return given_.at(name);
  }

  // Empty if the flag is absent.
  std::vector<std::int64_t> List(const std::string& name, std::int64_t least, std::int64_t most) const {
    std::vector<std::int64_t> numbers;
    for (const std::string& part : Has(name) ? Split(given_.at(name), ',') : std::vector<std::string>()) {
      std::int64_t& number = numbers.emplace_back();
      const char* const end = part.data() + part.size();
      const auto [stop, error] =
          std::from_chars(part.data() + std::min(part.find_first_not_of(' '), part.size()), end, number);
      if (error == std::errc() && stop == end && number >= least && number <= most) continue;
      Refuse(name, "must hold whole numbers from " + std::to_string(least) + " to " + std::to_string(most));
    }
    return numbers;
  }

  std::int64_t Number(const std::string& name, std::int64_t least, std::int64_t most, std::int64_t otherwise) const {
    const std::vector<std::int64_t> numbers = List(name, least, most);
    if (numbers.size() > 1) Refuse(name, "must be one number");
    return numbers.empty() ? otherwise : numbers[0];
  }

  [[noreturn]] void Refuse(const std::string& name, const std::string& rule) const {
    throw std::invalid_argument("-" + name + " (" + given_.at(name) + ") " + rule);
  }

 private:
  std::map<std::string, std::string> given_;
};

std::vector<GroupFlags> ParseGroups(const CommandLine& line) {
  struct Column {
    const char* name;
    std::int64_t GroupFlags::* field;
    std::int64_t least = 0;
  };
  constexpr auto kColumns = std::to_array<Column>({{"Ms", &GroupFlags::m},
                                                   {"Ns", &GroupFlags::n},
                                                   {"Ks", &GroupFlags::k},
                                                   {"kbatch", &GroupFlags::k_batch, 1},
                                                   {"stride_As", &GroupFlags::stride_a},
                                                   {"stride_Bs", &GroupFlags::stride_b},
                                                   {"stride_Cs", &GroupFlags::stride_c},
                                                   {"stride_AQs", &GroupFlags::stride_aq},
                                                   {"stride_BQs", &GroupFlags::stride_bq}});
  constexpr auto kDefaultRows = std::to_array({210, 3, 96, 0, 129, 45, 17, 260});

  std::int64_t longest = 0;
  for (const Column& column : kColumns)
    longest = std::max(longest, std::ssize(line.List(column.name, column.least, quilt::kMaxExtent)));
  const std::int64_t implied = longest > 1 || line.Has("Ms") ? longest : std::ssize(kDefaultRows);
  std::vector<GroupFlags> groups(line.Number("group_count", 0, quilt::kMaxGroups, implied));
  for (std::size_t g = 0; g < groups.size(); ++g)
    groups[g] = {kDefaultRows[g % kDefaultRows.size()], 256, 512, 1, 0, 0, 0, 0, 0};
  for (const Column& column : kColumns) {
    const std::vector<std::int64_t> values = line.List(column.name, column.least, quilt::kMaxExtent);
    if (values.size() > 1 && values.size() != groups.size()) {
      line.Refuse(column.name,
                  "must hold one number, or one for each of the " + std::to_string(groups.size()) + " groups");
    }
    for (std::size_t g = 0; g < groups.size() && !values.empty(); ++g)
      groups[g].*column.field = values[g % values.size()];
  }
  return groups;
}

}  // namespace

Flags ParseFlags(int argc, char** argv, bool simulated) {
  const CommandLine line(argc, argv);
  Flags flags;
  flags.groups = ParseGroups(line);
  flags.target = line.Choice("target", "");
  flags.pipeline = line.Choice("pipeline", "");
  flags.scheduler = line.Choice("scheduler", "intrawave");
  flags.prec = line.Choice("prec", "fp8");
  flags.out = line.Choice("out", flags.prec.starts_with("fp16") ? "fp16" : "bf16");
  flags.quant_mode = line.Choice("quant_mode", flags.prec.ends_with("16") || flags.out == "int32" ? "none" : "abquant");
  flags.layouts = line.Choice("a_layout", "R") + line.Choice("b_layout", "C") + line.Choice("c_layout", "R");
  flags.init = static_cast<Init>(std::stoi(line.Choice("init", "0")));
  flags.validate = line.Choice("validate", "1") == "1";
  flags.persistent = line.Choice("persistent", "1") == "1";
  flags.warmup = line.Number("warmup", 0, quilt::kMaxExtent, simulated ? 0 : 10);
  flags.repeat = line.Number("repeat", 1, quilt::kMaxExtent, simulated ? 1 : 100);
  flags.help = line.Has("help");
  flags.print_variant = line.Has("print_variant");
  if (flags.out == "int32" && (flags.prec != "int8" || flags.quant_mode != "none")) {
    line.Refuse("out", "needs -prec=int8 and -quant_mode=none");
  }
  return flags;
}

std::string Usage() {
  std::ostringstream text;
  text << "Multiplies groups of random matrices in one launch, and checks the result. The first choice is the "
          "default.\n";
  for (const Flag& flag : kFlags) {
    const std::string form =
        std::string("  -") + flag.name + (flag.values != nullptr ? std::string("=") + flag.values : "");
    text << std::left << std::setw(*flag.meaning != '\0' ? 56 : 0) << form << flag.meaning << '\n';
  }
  return text.str();
}

}  // namespace example
