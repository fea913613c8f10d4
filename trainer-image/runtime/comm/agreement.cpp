#include "trainer-image/runtime/comm/agreement.h"

#include <c10/util/Exception.h>

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/json.h"
#include "lib/base/random.h"
#include "lib/base/text.h"

namespace deepscale {
namespace {

/// From the least telling to the most.
enum class Fault { kNone, kPeerLost, kOther, kInput };

std::pair<Fault, std::string> fault_of(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
    return {Fault::kNone, ""};
  } catch (const InputError& error) {
    return {Fault::kInput, error.what()};
  } catch (const PeerLost& error) {
    return {Fault::kPeerLost, error.what()};
  } catch (const c10::Error& error) {
    return {Fault::kOther, error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {Fault::kOther, error.what()};
  }
}

/// As many bits as a double holds.
double digest_of(const std::string& text) { return static_cast<double>(random_stream(0, text) >> 11); }

std::vector<double> column_of(const std::vector<std::vector<double>>& rows, size_t column) {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const std::vector<double>& row : rows) values.push_back(row[column]);
  return values;
}

/// The first rank that differs from rank 0, or 0.
size_t dissenter(const std::vector<double>& values) {
  return (std::ranges::find_if(values, [&](double value) { return value != values[0]; }) - values.begin()) %
         values.size();
}

void throw_worst(const HostGroup& group, const std::vector<double>& faults,
                 const std::exception_ptr& failure) {
  const auto rank = std::ranges::max_element(faults) - faults.begin();
  const auto worst = static_cast<Fault>(faults[rank]);
  if (worst == Fault::kNone) return;
  const auto [own, text] = fault_of(failure);
  const std::string told =
      formatted("rank {}: {}", rank, group.first_text(rank == group.rank() ? shorten(text, 2000) : ""));
  if (own > Fault::kPeerLost || own == worst) std::rethrow_exception(failure);
  if (worst == Fault::kInput) throw InputError(told);
  throw RankFailed(told);
}

}  // namespace

void share_failure(const HostGroup& group, const std::exception_ptr& failure) {
  if (group.max(failure ? 1 : 0) == 0) return;
  const auto rows = group.all_gather_values(std::vector{static_cast<double>(fault_of(failure).first)});
  throw_worst(group, column_of(rows, 0), failure);
}

void together(const HostGroup& group, const std::function<void()>& work) {
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  share_failure(group, failure);
}

std::vector<double> begin_call(const HostGroup& group, const std::string& call,
                               const std::exception_ptr& failure, double value) {
  const auto rows = group.all_gather_values(
      std::vector{digest_of(call), static_cast<double>(fault_of(failure).first), value});
  if (const size_t other = dissenter(column_of(rows, 0)); other != 0) {
    const std::vector<std::string> calls = group.all_gather_values(call);
    throw InputError(formatted("rank 0 is at {} while rank {} is at {}. Every rank must make the same calls",
                               calls[0], other, calls[other]));
  }
  throw_worst(group, column_of(rows, 1), failure);
  return column_of(rows, 2);
}

void check_alike(const HostGroup& group, const std::vector<std::string>& lines, std::string_view problem) {
  const std::string text = to_text(lines);
  const size_t other = dissenter(column_of(group.all_gather_values(std::vector{digest_of(text)}), 0));
  if (other == 0) return;
  const bool is_shown = group.rank() == 0 || group.rank() == static_cast<int>(other);
  const std::vector<std::string> texts = group.all_gather_values(is_shown ? text : "");
  const std::vector<std::string> first = Json::parse(texts[0]);
  const std::vector<std::string> second = Json::parse(texts[other]);
  const auto [ours, theirs] = std::ranges::mismatch(first, second);
  throw InputError(formatted("{}: rank 0 has {} where rank {} has {}", problem,
                             ours == first.end() ? "nothing more" : *ours, other,
                             theirs == second.end() ? "nothing more" : *theirs));
}

}  // namespace deepscale
