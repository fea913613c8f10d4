#include "cli/plan/converters.h"

#include <cmath>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/planner/units.h"

namespace deepscale::cli {
namespace {

constexpr double kLargestAmount = 1e18;

double tokens_per_second(const ConverterFlags& flags) {
  if (!(flags.samples_per_second >= 0 && flags.samples_per_second < kLargestAmount))
    throw InputError(
        formatted("--samples-per-sec: must be a number, 0 or more, not {}", flags.samples_per_second));
  if (flags.sequence_length < 1)
    throw InputError(formatted("--seqlen: must be 1 or more, not {}", flags.sequence_length));
  return flags.samples_per_second * flags.sequence_length;
}

double parse_model_size(std::string_view text) {
  const size_t suffix = text.empty() ? text.npos : std::string_view("mMbBtT").find(text.back());
  const double size = suffix == text.npos
                          ? 0
                          : parse_number<double>(text.substr(0, text.size() - 1)).value_or(0) *
                                std::pow(1e3, 2 + (suffix >> 1));
  if (!(size >= 1 && size < kLargestAmount)) {
    throw InputError(formatted("--model-size: must be a number with m, b or t after it, such as 70b, not {}",
                               shorten(text, 60)));
  }
  return std::round(size);
}

int64_t parse_accelerators(std::string_view text) {
  const size_t times = text.find_first_of("xX");
  const int64_t nodes = parse_number<int>(text.substr(0, times)).value_or(0);
  const int64_t each = times == text.npos ? 1 : parse_number<int>(text.substr(times + 1)).value_or(0);
  if (nodes < 1 || each < 1)
    throw InputError(
        formatted("--n-accelerators: must be a count such as 16 or 2x8, not {}", shorten(text, 60)));
  return nodes * each;
}

}  // namespace

std::string tokens_per_day(const ConverterFlags& flags) {
  if (!(flags.goodput >= 0 && flags.goodput <= 1))
    throw InputError(formatted("--goodput: must be from 0 to 1, such as 0.95, not {}", flags.goodput));
  const double daily = tokens_per_second(flags) * planner::kSecondsPerDay * flags.goodput;
  if (flags.output == "json") {
    return to_text({{"samplesPerSecond", flags.samples_per_second},
                    {"sequenceLength", flags.sequence_length},
                    {"goodput", flags.goodput},
                    {"tokensPerDay", daily}},
                   2) +
           "\n";
  }
  // Scripts read this line, so it is dlcalc's, down to the ".0" that Python gives a whole number.
  return formatted(
      "{} samples/sec with sequence length {} and {:.2f}% goodput translates to {:.2f}B tokens/day\n",
      to_text(flags.samples_per_second), flags.sequence_length, flags.goodput * 100, daily * 1e-9);
}

std::string utilization(const ConverterFlags& flags) {
  const double tokens = tokens_per_second(flags);
  const double parameters = parse_model_size(flags.model_size);
  const int64_t accelerators = parse_accelerators(flags.accelerators);
  if (!(flags.tflops > 1e-9 && flags.tflops < kLargestAmount))
    throw InputError(formatted("--tflops-per-accelerator: must be a number above 0, not {}", flags.tflops));
  const double achieved = 6 * parameters * tokens * 1e-12;
  const double peak = flags.tflops * accelerators;
  const double mfu = achieved / peak;
  if (flags.output == "json") {
    return to_text({{"parameters", static_cast<int64_t>(parameters)},
                    {"sequenceLength", flags.sequence_length},
                    {"samplesPerSecond", flags.samples_per_second},
                    {"accelerators", accelerators},
                    {"tokensPerSecond", tokens},
                    {"tokensPerDay", tokens * planner::kSecondsPerDay},
                    {"flopsPerToken", 6 * parameters},
                    {"achievedTflops", achieved},
                    {"peakTflops", peak},
                    {"mfu", mfu}},
                   2) +
           "\n";
  }
  using planner::abbreviated;
  return formatted("Model: {} parameters, {} FLOPs a token\n", abbreviated(parameters),
                   abbreviated(6 * parameters)) +
         formatted("Speed: {:.2f} samples/sec of {} tokens, {} tokens/sec, {} tokens/day\n",
                   flags.samples_per_second, flags.sequence_length, abbreviated(tokens),
                   abbreviated(tokens * planner::kSecondsPerDay)) +
         formatted("Compute: {:.2f} TFLOPS achieved of {:.2f} TFLOPS on {} of {:.2f}\n", achieved, peak,
                   count_of(accelerators, "accelerator"), flags.tflops) +
         formatted("MFU: {:.2f}%\n", mfu * 100) +
         (mfu > 1 ? "warning: no run reaches more than 100%. Check the flags; for a mixture of experts, give "
                    "the active parameters\n"
                  : "");
}

}  // namespace deepscale::cli
