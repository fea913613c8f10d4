#pragma once

#include <string>
#include <vector>

#include "lib/base/json.h"

namespace deepscale::jobs {

/// The outcome of one of the doctor's checks. docs/doctor.md lists them.
struct Finding {
  enum class Result {
    kOk,
    kWarning,  ///< Jobs run, but worse than they could.
    kFailed,
    kUnknown,  ///< The user's permissions do not allow the check.
    kSkipped,  ///< There is nothing to check, or an earlier check is in the way.
  };

  std::string check;
  Result result = Result::kOk;
  std::string detail;
  std::string remedy;

  bool has_failed() const { return result == Result::kFailed; }
};

using enum Finding::Result;

/// `action` ends the sentence "you may not ...".
Finding not_permitted(const std::string& check, const std::string& action);

/// "a, b, c, d and 5 more".
std::string some_of(std::vector<std::string> names);

/// Plain lines for a terminal.
std::string finding_text(const Finding& finding);
/// "9 ok, 1 failed, 2 could not be checked with your permissions".
std::string tally_text(const std::vector<Finding>& findings);
Json findings_json(const std::vector<Finding>& findings);

}  // namespace deepscale::jobs
