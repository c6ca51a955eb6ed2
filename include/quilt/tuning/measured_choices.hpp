// MeasuredChoices holds the fastest presets that `./dev profile --save` found on a card, for TunedGemm to follow.
#pragma once

#include <iterator>
#include <sstream>

#include "quilt/tuning/preset_parts.hpp"

namespace quilt {
namespace detail {

template <Target T, class A, class B, class C, QuantType kQuant, detail::Use kUse>
class PresetGemm;

}  // namespace detail

class MeasuredChoices {
 public:
  // Takes the contents of such a file. If it refuses them, the choices stay as they were.
  Status Read(std::string_view text) {
    std::istringstream lines{std::string(text)};
    std::vector<Choice> choices;
    bool has_header = false;
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
      ++number;
      std::istringstream stream(line.substr(0, line.find('#')));
      const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
      if (words.empty()) continue;
      if (!std::exchange(has_header, true)) {
        if (words.size() == 2 && words[0].ends_with("quilt-tuning") && words[1] == "1") continue;
        return detail::Invalid("line ", number, " must be \"quilt-tuning 1\"; this release reads no other version");
      }
      if (!Parse(words, choices.emplace_back()))
        return detail::Invalid("line ", number,
                               " must be a chip, a kind, positive groups, N, K and rows, and a preset");
    }
    if (!has_header) return detail::Invalid("there is no line \"quilt-tuning 1\"");
    choices_ = std::move(choices);
    return {};
  }

 private:
  template <Target T, class A, class B, class C, QuantType kQuant, detail::Use kUse>
  friend class detail::PresetGemm;

  // Returns the preset of the nearest measurement with this N and K, if its groups and rows are within a factor of two.
  // Of equally near ones the last counts.
  std::string_view Nearest(std::string_view chip, const GemmFormat& format, const detail::Workload& work) const {
    if (choices_.empty()) return {};
    const std::string kind = KindOf(format);
    std::string_view preset;
    double least = 1;
    for (const Choice& choice : choices_) {
      const detail::Workload& timed = choice.work;
      if (choice.chip != chip || choice.kind != kind || timed.columns != work.columns || timed.depth != work.depth)
        continue;
      const double distance =
          std::abs(std::log2(timed.groups / work.groups)) + std::abs(std::log2(timed.rows / work.rows));
      if (distance <= least) least = distance, preset = choice.preset;
    }
    return preset;
  }

  struct Choice {
    std::string chip;
    std::string kind;
    detail::Workload work;
    std::string preset;
  };

  static bool Parse(const std::vector<std::string>& words, Choice& choice) {
    std::array<std::int32_t, 4> sizes{};
    if (words.size() != 7) return false;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      std::istringstream word(words[2 + i]);
      if (!(word >> sizes[i]) || !word.eof() || sizes[i] <= 0) return false;
    }
    const StackedGemmHostArgs stack{{.M = sizes[3], .N = sizes[1], .K = sizes[2]}, sizes[0], sizes.data()};
    choice = {words[0], words[1], detail::WorkloadOf(stack, 0), words[6]};
    return true;
  }

  // These are the modes of the benchmark. Each stands for all the formats that have its presets and much its speed.
  static std::string KindOf(const GemmFormat& format) {
    const char* const plain = SizeOf(format.a) == 2 ? "bf16" : format.quant.a.VariesAlongK() ? "blocks" : "rowcol";
    const char* const kind = format.b == DataType::kInt4 ? "int4" : format.b == DataType::kFp4 ? "mxfp4" : plain;
    return detail::Concat(kind, format.options.preshuffled_b ? "_preshuffled" : "",
                          format.options.b_layout == Layout::kRowMajor || format.options.ragged_k ? "_transposed" : "",
                          format.options.gated ? "_gated" : "");
  }

  std::vector<Choice> choices_;
};

}  // namespace quilt
