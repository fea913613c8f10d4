#include "operator/state/observation.h"

#include <algorithm>

namespace deepscale::op {

void Reservations::add(const Reservations& more) {
  const auto keep = [this](std::set<std::string>& all, const std::set<std::string>& added, size_t kind) {
    for (const std::string& node : added) {
      if (all.insert(node).second) digest += std::hash<std::string>()(node) ^ kind;
    }
  };
  keep(nodes, more.nodes, 0);
  for (const auto& [ns, kept] : more.by_namespace) keep(by_namespace[ns], kept, std::hash<std::string>()(ns));
  if (more.is_starved && !is_starved) ++digest;
  is_starved = is_starved || more.is_starved;
}

bool Reservations::keeps_from(const std::string& ns, const std::string& node) const {
  return nodes.contains(node) || (by_namespace.contains(ns) && by_namespace.at(ns).contains(node));
}

Contact Observation::contact_with(const Pod& pod) const {
  const auto contact = contacts.find(pod.uid);
  return contact == contacts.end() ? Contact() : contact->second;
}

bool Observation::reaches_any_agent() const {
  return std::ranges::any_of(contacts, [](const auto& entry) {
    return entry.second.status && entry.second.silent_for == Seconds::zero();
  });
}

bool Observation::is_node_ready(const Pod& pod) const {
  const auto node = nodes.find(pod.node);
  return node != nodes.end() && node->second.node.ready;
}

bool Observation::is_ready(const Pod& pod) const {
  const Contact contact = contact_with(pod);
  return pod.state == Pod::State::kRunning && contact.status && !contact.status->terminating &&
         contact.silent_for == Seconds::zero();
}

bool Observation::is_name_taken(const NewPod& pod) const {
  return std::ranges::count(pods, pod_name(job, pod), &Pod::name) > 0;
}

}  // namespace deepscale::op
