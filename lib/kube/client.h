#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/kube/api_error.h"
#include "lib/kube/client_options.h"
#include "lib/kube/config.h"

namespace deepscale::kube {

class Transport;

/// A kind of object: {"v1", "pods"}, {"apps/v1", "deployments"}.
struct Resource {
  std::string group_version;
  std::string plural;
};

enum class Propagation { kBackground, kForeground, kOrphan };

struct DeleteOptions {
  std::string uid;  ///< if set, an object with another UID is left alone, and the call fails with a conflict
  std::optional<int64_t> grace_seconds;
  Propagation propagation = Propagation::kBackground;
};

/// Which objects to list or watch. Empty fields select everything.
struct Selection {
  std::string ns;
  std::string label_selector;
  std::string field_selector;
};

struct ListOptions {
  /// Applied to each item as its page arrives; only the result is kept. May see an item more than once.
  std::function<Json(Json)> trim;
  int page_size = 250;
  std::stop_token stop;
};

/// A whole list, as of one moment.
struct Listing {
  std::vector<Json> items;
  std::string resource_version;
};

struct WatchOptions {
  std::string resource_version;
  std::chrono::seconds duration;    ///< after which the server is asked to end the watch
  std::chrono::milliseconds grace;  ///< how much later we give up on a server that has not
  std::stop_token stop;
};

struct WatchEvent {
  enum class Type { kStored, kDeleted, kBookmark };
  Type type;
  Json object;  ///< has a resource version, and a name unless it is a bookmark
};

struct ContainerName {
  std::string ns;
  std::string pod;
  std::string container;
};

/// Calls the Kubernetes API. Safe to share between threads. `ns` is "" for objects outside namespaces.
/// Objects come without `metadata.managedFields`, which the server keeps when they are written back.
///
/// A failed call throws ApiError; an empty name throws InputError. A call is repeated, within limits, if the
/// server asks for that with Retry-After, or if a 401 led to a new credential. After a broken connection
/// only reads are repeated, since a write may have been applied.
class Client {
 public:
  /// Contacts nothing. Throws InputError for unusable certificates or keys.
  explicit Client(Config config, ClientOptions options = {});
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Returns nothing if there is no such object.
  std::optional<Json> get(const Resource& resource, const std::string& ns, const std::string& name);

  /// Writes return the object as stored. The replacements take the name from the object, and fail with a
  /// conflict if its resource version is out of date. Creating an object with an unknown field fails.
  Json create(const Resource& resource, const std::string& ns, const Json& object);
  /// Returns only the metadata as stored, and the rest as it was given, which costs both sides less.
  Json create_briefly(const Resource& resource, const std::string& ns, Json object);
  Json replace(const Resource& resource, const std::string& ns, const Json& object);
  Json replace_status(const Resource& resource, const std::string& ns, const Json& object);
  /// A merge patch too.
  Json patch_status(const Resource& resource, const std::string& ns, const std::string& name,
                    const Json& patch);
  Json merge_patch(const Resource& resource, const std::string& ns, const std::string& name,
                   const Json& patch);

  /// Fails as `create` would, quotas and policies included, and stores nothing.
  void create_as_dry_run(const Resource& resource, const std::string& ns, const Json& object);

  /// Succeeds too if the object is already gone.
  void remove(const Resource& resource, const std::string& ns, const std::string& name,
              const DeleteOptions& options = {});

  /// Follows the pages to the end, starting over if the server expires them. Every item has its apiVersion
  /// and kind, as in a watch.
  Listing list(const Resource& resource, const Selection& selection = {}, const ListOptions& options = {});

  /// Runs one watch on a connection of its own, and returns when the server ends it. An ERROR event is
  /// thrown as ApiError. Most callers want WatchCache instead.
  void watch(const Resource& resource, const Selection& selection, const WatchOptions& options,
             const std::function<void(WatchEvent)>& on_event);

  /// A container's log, each line after its time and a space. `since` is a time in RFC 3339, or empty.
  std::string log(const ContainerName& where, const std::string& since, std::optional<int64_t> last_lines);

  /// Runs a command in a container, with the socket `ends` as its standard input and output. Returns when the
  /// command has succeeded or the socket's peer has closed; else throws ApiError, with the command's standard
  /// error. Input and output must take turns: while one is stuck the other does not flow.
  void exec(const ContainerName& where, const std::vector<std::string>& command, int ends,
            const std::stop_token& stop);

 private:
  std::unique_ptr<Transport> transport_;
};

}  // namespace deepscale::kube
