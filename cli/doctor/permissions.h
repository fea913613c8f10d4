#pragma once

// What the user and the operator must be allowed, and how to ask the API server whether they are.

#include "cli/doctor/finding.h"
#include "cli/doctor/installation.h"

namespace deepscale::jobs {

struct Permission {
  std::string verb;
  std::string group;
  std::string resource;  ///< May name a subresource, as in "pods/exec".
  std::string ns;        ///< Empty for the whole cluster.
  std::string name;      ///< Empty for any object.
};

std::vector<Permission> user_permissions(const std::string& ns);
/// To run jobs in `ns`.
std::vector<Permission> operator_permissions(const Installation& installation, const std::string& ns);

/// A SelfSubjectAccessReview.
Json review_for_user(const Permission& permission);
/// A SubjectAccessReview.
Json review_for_operator(const Installation& installation, const Permission& permission);

/// Fails if the user cannot start, watch and delete a job.
Finding judge_user_permissions(const std::vector<Permission>& lacking, const std::string& ns);
Finding judge_operator_permissions(const std::vector<Permission>& lacking);

}  // namespace deepscale::jobs
