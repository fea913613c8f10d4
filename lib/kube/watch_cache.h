#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "lib/kube/client.h"
#include "lib/kube/list_watch.h"

namespace deepscale::kube {

/// A local copy of the selected objects, which its own thread keeps up to date through every kind of error.
/// It lags the server a little, and never shows half a list. Safe to read from any thread.
///
/// It holds each object as text, which takes a sixth of the memory, so every read parses.
class WatchCache {
 public:
  /// The functions run on the cache's thread, outside its lock, possibly before the constructor returns.
  /// They may read the cache but not destroy it. What they throw goes to on_error.
  struct Options {
    Resource resource;
    std::string ns;  ///< empty for all namespaces
    std::string label_selector;
    std::string field_selector;

    /// Keeps only what is needed of an object. If it throws, the cache holds the whole object.
    std::function<Json(const Json&)> trim;

    /// Called once the cache shows the change, whether an event or a new list revealed it. `before` is null
    /// for a new object, `after` for a deleted one. An object replaced by one with another UID is reported
    /// as deleted, then as new. Not called if only the resource version changed.
    std::function<void(const Json* before, const Json* after)> on_change;
    /// Lifts that exception, for an owner whose writes are conditional on the version.
    bool tells_versions = false;

    /// Called once, after on_change has been told of every object in the first list.
    std::function<void()> on_synced;

    /// Told of each failure, for the log. The cache recovers by itself.
    std::function<void(const std::string&)> on_error;

    int page_size = 250;
    std::chrono::seconds watch_duration{290};     ///< after which the server is asked to end each watch
    std::chrono::milliseconds watch_grace{5000};  ///< how much later the connection counts as dead
    list_watch::Backoff backoff;
  };

  /// The client must outlive the cache. The destructor interrupts the thread, and waits only for a function
  /// of Options that is running.
  WatchCache(Client& client, Options options);

  /// Whether the first list has arrived. It stays true while the server is out of reach.
  bool synced() const;

  /// Null if the cache has no such object.
  std::shared_ptr<const Json> get(const std::string& ns, const std::string& name) const;

  /// All objects, ordered by namespace and name.
  std::vector<std::shared_ptr<const Json>> snapshot() const;

 private:
  using Key = std::pair<std::string, std::string>;
  struct Entry {
    std::string uid;
    std::string text;  // empty for an absent object
  };

  void run(const std::stop_token& stop);
  list_watch::Outcome perform(const list_watch::State& state, const std::stop_token& stop);
  std::string relist(const std::stop_token& stop);
  void apply(WatchEvent event);
  Json trimmed(Json object) const;
  /// `object` is what `after` holds.
  void announce(const Entry& before, const Entry& after, const Json& object) const;
  void notify(const Json* before, const Json* after) const;
  void report(const std::string& problem) const;

  Client& client_;
  const Options options_;
  const Selection selection_;
  mutable std::mutex mutex_;
  std::map<Key, Entry> entries_;  // written only by thread_, which may therefore read it without the lock
  bool synced_ = false;
  std::jthread thread_;  // last, so that it stops before the rest is destroyed
};

}  // namespace deepscale::kube
