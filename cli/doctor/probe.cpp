#include "doctor/interview.h"

#include <algorithm>

#include "core/format.h"
#include "kube/retry.h"

namespace deepscale::jobs {
namespace {

constexpr std::chrono::seconds kAnswerPatience{60};
// Two of these must fit in the time that Interrupt leaves for cleaning up.
constexpr std::chrono::seconds kPatienceAfterInterrupt{3};
constexpr int kTries = 3;

Troubles errors_in(const std::map<std::string, Json>& answers) {
  Troubles troubles;
  for (const auto& [node, answer] : answers) troubles[node] = text_at(answer, "error");
  return troubles;
}

std::string trouble_at(const Json& answer, size_t index) {
  const Json& troubles = at_path(answer, "troubles");
  return troubles.is_array() && index < troubles.size() ? text_at(troubles[index], "")
                                                        : text_at(answer, "error", "no answer");
}

}  // namespace

Interview::Witness::Witness(Cluster& cluster, const Json& pod)
    : node(text_at(pod, "spec.nodeName")),
      endpoint({{"address", text_at(pod, "status.podIP")}}),
      session(cluster, pod, kAnswerPatience, stop.get_token()) {}

Interview::Interview(Cluster& cluster, const std::vector<Json>& pods) : cluster_(cluster) {
  for (const Json& pod : pods) witnesses_.emplace_back(cluster, pod);
}

Finding Interview::open() {
  const auto answers = ask_all([](const Witness& witness) -> Json {
    return {{"verb", "listen"}, {"address", text_at(witness.endpoint, "address")}};
  });
  witnesses_.remove_if([&](const Witness& witness) { return answers.at(witness.node).contains("error"); });
  for (Witness& witness : witnesses_) witness.endpoint["port"] = integer_at(answers.at(witness.node), "port");
  return judge_exec(errors_in(answers));
}

Finding Interview::try_operator(const Json& endpoints) {
  const Json request = {{"verb", "dial"}, {"targets", endpoints}};
  return insist([&] {
    Troubles troubles;
    for (const auto& [node, answer] : ask_all([&](const Witness&) -> const Json& { return request; })) {
      std::string& trouble = troubles[node] = trouble_at(answer, 0);
      for (size_t i = 1; i < endpoints.size() && !trouble.empty(); ++i) trouble = trouble_at(answer, i);
    }
    return judge_way_to_operator(troubles, integer_at(endpoints.at(0), "port"));
  });
}

Finding Interview::try_each_other() {
  Json request = {{"verb", "dial"}};
  for (const Witness& witness : witnesses_) request["targets"].push_back(witness.endpoint);
  return insist([&] { return judge_pod_network(ask_about_each_other(request)); });
}

Finding Interview::try_volume(const std::string& folder, const std::string& name) {
  // By position, since a node's name may be too long for a file's.
  Json request = {{"verb", "find-marks"}, {"root", folder}};
  std::map<std::string, std::string> marks;
  for (const Witness& witness : witnesses_) {
    const std::string mark = formatted("{}-{}", name, marks.size());
    marks[witness.node] = mark;
    request["names"].push_back(mark);
  }
  const Troubles writing = errors_in(ask_all([&](const Witness& witness) -> Json {
    return {{"verb", "mark"}, {"root", folder}, {"name", marks.at(witness.node)}};
  }));
  Finding finding = judge_sharing(writing, {});
  if (!finding.has_failed() && !cluster_.interrupt().token().stop_requested())
    finding = insist([&] { return judge_sharing(writing, ask_about_each_other(request)); });
  ask_all([](const Witness&) -> Json { return {{"verb", "unmark"}}; });
  return finding;
}

std::map<std::string, Json> Interview::ask_all(const Question& question) {
  std::map<std::string, std::future<volume::Message>> calls;
  for (Witness& witness : witnesses_) {
    calls[witness.node] = std::async(
        std::launch::async, [&witness, &question] { return witness.session.call({question(witness)}); });
  }
  // A pod whose volume hangs says for ever that it is busy.
  auto deadline = std::chrono::steady_clock::now() + kAnswerPatience;
  std::map<std::string, Json> answers;
  for (Witness& witness : witnesses_) {
    std::future<volume::Message>& call = calls.at(witness.node);
    while (call.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      const auto now = std::chrono::steady_clock::now();
      if (cluster_.interrupt().token().stop_requested())
        deadline = std::min(deadline, now + kPatienceAfterInterrupt);
      if (now < deadline) continue;
      for (Witness& other : witnesses_) {
        const auto& pending = calls.at(other.node);
        if (pending.valid() && pending.wait_for(Seconds(0)) != std::future_status::ready)
          other.stop.request_stop();
      }
    }
    try {
      answers[witness.node] = call.get().head;
    } catch (const kube::ApiError&) {
      throw;
    } catch (const std::exception& error) {
      answers[witness.node]["error"] = witness.stop.stop_requested()
                                           ? formatted("no answer within {} s", kAnswerPatience.count())
                                           : error.what();
    }
  }
  return answers;
}

PairTroubles Interview::ask_about_each_other(const Json& request) {
  PairTroubles troubles;
  for (const auto& [node, answer] : ask_all([&](const Witness&) -> const Json& { return request; })) {
    Troubles& own = troubles[node];
    for (size_t index = 0; const Witness& other : witnesses_) {
      if (other.node != node) own[other.node] = trouble_at(answer, index);
      ++index;
    }
  }
  return troubles;
}

Finding Interview::insist(const std::function<Finding()>& check) const {
  const std::stop_token interrupted = cluster_.interrupt().token();
  for (int tries = 1;; ++tries) {
    Finding finding = check();
    if (!finding.has_failed() || tries == kTries) return finding;
    kube::pause(std::chrono::seconds(1), interrupted);
    if (interrupted.stop_requested()) return finding;
  }
}

}  // namespace deepscale::jobs
