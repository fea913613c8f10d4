#pragma once

#include <memory>

#include "cli/remote/interrupt.h"
#include "cli/remote/verbs.h"
#include "lib/volume/log_reader.h"

namespace deepscale::jobs {

struct JobName {
  std::string ns;
  std::string name;
};

/// What the page shows: a cluster, or one output folder. Safe to share between threads.
class Source {
 public:
  virtual ~Source() = default;

  /// `place` for a person, `isFolder`, and the `jobs`' summaries.
  virtual Json overview() = 0;
  /// A summary, as quickly as possible.
  virtual Json job(const JobName& name) = 0;
  /// A summary with the curves that History gives for `range`: `points`, `first` and `last`.
  virtual Json curves(const JobName& name, Json range) = 0;
  virtual Json logs(const JobName& name, const volume::LogQuery& query) = 0;
  virtual Json checkpoints(const JobName& name) = 0;
  virtual Json events(const JobName& name) = 0;
  /// topoviz's page.
  virtual std::string topology(const JobName& name) = 0;

  /// Lets go of what nobody has asked about for a while.
  virtual void tidy() {}
  virtual const Interrupt& interrupt() const = 0;
};

/// Make either before any thread starts. They throw if there is nothing to show.
std::unique_ptr<Source> cluster_source(const ClusterFlags& flags);
std::unique_ptr<Source> folder_source(const fs::path& folder);

}  // namespace deepscale::jobs
