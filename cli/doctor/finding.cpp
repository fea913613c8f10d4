#include "cli/doctor/finding.h"

#include <algorithm>
#include <array>

#include "cli/remote/terminal.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::jobs {
namespace {

struct Wording {
  const char* name;
  const char* in_tally;
};

// In the order of Finding::Result.
constexpr std::array<Wording, 5> kWordings = {{{"ok", "ok"},
                                               {"warning", "with a warning"},
                                               {"failed", "failed"},
                                               {"unknown", "could not be checked with your permissions"},
                                               {"skipped", "skipped"}}};

std::string result_name(const Finding& finding) {
  return kWordings.at(static_cast<size_t>(finding.result)).name;
}

}  // namespace

Finding not_permitted(const std::string& check, const std::string& action) {
  return {check, kUnknown, "you may not " + action};
}

std::string some_of(std::vector<std::string> names) {
  constexpr size_t kMostNames = 4;
  const size_t others = names.size() - std::min(names.size(), kMostNames);
  names.resize(names.size() - others);
  return join(names, ", ") + (others > 0 ? formatted(" and {} more", others) : "");
}

std::string finding_text(const Finding& finding) {
  const std::string start =
      formatted("{:<9}{:<22}", finding.has_failed() ? "FAILED" : result_name(finding), finding.check);
  const std::string indent(start.size(), ' ');
  const std::string lines = plain_lines(finding.detail + "\n" + finding.remedy, indent);
  return start + lines.substr(indent.size());
}

std::string tally_text(const std::vector<Finding>& findings) {
  std::vector<std::string> parts;
  for (size_t index = 0; index < kWordings.size(); ++index) {
    const auto count = std::ranges::count(findings, static_cast<Finding::Result>(index), &Finding::result);
    if (count > 0) parts.push_back(formatted("{} {}", count, kWordings[index].in_tally));
  }
  return join(parts, ", ");
}

Json findings_json(const std::vector<Finding>& findings) {
  Json all = Json::array();
  for (const Finding& finding : findings) {
    all.push_back({{"check", finding.check}, {"result", result_name(finding)}, {"detail", finding.detail}});
    if (!finding.remedy.empty()) all.back()["remedy"] = finding.remedy;
  }
  return all;
}

}  // namespace deepscale::jobs
