#include "lib/kube/client.h"

#include <utility>

#include "lib/base/error.h"
#include "lib/kube/managed_fields.h"
#include "lib/kube/transport.h"
#include "lib/kube/websocket.h"

namespace deepscale::kube {
namespace {

constexpr int kMaxListRestarts = 3;
constexpr size_t kMaxEventBytes = size_t{64} << 20;

// An empty name, or one that a server resolves to another path, could reach a whole collection.
std::string path_segment(const std::string& name, const std::string& plural) {
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos) {
    throw InputError(plural + ": '" + name + "' cannot be a name");
  }
  return "/" + url_escape(name);
}

std::string collection_path(const Resource& resource, const std::string& ns) {
  const bool core_group = resource.group_version.find('/') == std::string::npos;
  return (core_group ? "/api/" : "/apis/") + resource.group_version +
         (ns.empty() ? "" : "/namespaces" + path_segment(ns, "namespaces")) + "/" + resource.plural;
}

std::string object_path(const Resource& resource, const std::string& ns, const std::string& name) {
  return collection_path(resource, ns) + path_segment(name, resource.plural);
}

std::string parameter(const std::string& name, const std::string& value) {
  return value.empty() ? "" : "&" + name + "=" + url_escape(value);
}

std::string selectors(const Selection& selection) {
  return parameter("labelSelector", selection.label_selector) +
         parameter("fieldSelector", selection.field_selector);
}

std::string container_path(const ContainerName& where, const std::string& verb) {
  return object_path({"v1", "pods"}, where.ns, where.pod) + "/" + verb +
         "?container=" + url_escape(where.container);
}

Json parse_object(std::string_view text) {
  Json object = Json::parse(without_managed_fields(text), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) throw ApiError::malformed("a JSON object", text);
  return object;
}

const char* policy_name(Propagation propagation) {
  if (propagation == Propagation::kForeground) return "Foreground";
  return propagation == Propagation::kOrphan ? "Orphan" : "Background";
}

// Adds the page's items to the listing, and returns the token of the next page.
std::string add_page(const std::string& body, const ListOptions& options, Listing& listing) {
  Json page = parse_object(body);
  Json& items = page["items"];
  std::string kind = text_at(page, "kind");
  if (!kind.ends_with("List") || !(items.is_array() || items.is_null()))
    throw ApiError::malformed("a list", body);
  kind.resize(kind.rfind("List"));
  for (Json& item : items) {
    if (text_at(item, "metadata.name").empty()) throw ApiError::malformed("a named object", to_text(item));
    item.emplace("apiVersion", text_at(page, "apiVersion"));
    item.emplace("kind", kind);
    listing.items.push_back(options.trim ? options.trim(std::move(item)) : std::move(item));
  }
  listing.resource_version = text_at(page, "metadata.resourceVersion");
  return text_at(page, "metadata.continue");
}

WatchEvent parse_event(std::string_view line) {
  Json event = parse_object(line);
  const std::string type = text_at(event, "type");
  Json& object = event["object"];
  if (type == "ERROR") throw ApiError::from_status(integer_at(object, "code", 500), object);
  if (!text_at(object, "metadata.resourceVersion").empty()) {
    const bool named = !text_at(object, "metadata.name").empty();
    if (type == "BOOKMARK") return {WatchEvent::Type::kBookmark, std::move(object)};
    if (named && type == "DELETED") return {WatchEvent::Type::kDeleted, std::move(object)};
    if (named && (type == "ADDED" || type == "MODIFIED"))
      return {WatchEvent::Type::kStored, std::move(object)};
  }
  throw ApiError::malformed("a watch event", line);
}

}  // namespace

Client::Client(Config config, ClientOptions options)
    : transport_(std::make_unique<Transport>(std::move(config), std::move(options))) {}

Client::~Client() = default;

std::optional<Json> Client::get(const Resource& resource, const std::string& ns, const std::string& name) {
  try {
    return parse_object(transport_->call({.target = object_path(resource, ns, name)}));
  } catch (const ApiError& error) {
    if (error.not_found()) return std::nullopt;
    throw;
  }
}

Json Client::create(const Resource& resource, const std::string& ns, const Json& object) {
  return parse_object(transport_->call({.method = "POST",
                                        .target = collection_path(resource, ns) + "?fieldValidation=Strict",
                                        .body = to_text(object)}));
}

Json Client::create_briefly(const Resource& resource, const std::string& ns, Json object) {
  Json stored = parse_object(
      transport_->call({.method = "POST",
                        .target = collection_path(resource, ns) + "?fieldValidation=Strict",
                        .body = to_text(object),
                        .accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}));
  object["metadata"] = std::move(stored["metadata"]);
  return object;
}

void Client::create_as_dry_run(const Resource& resource, const std::string& ns, const Json& object) {
  transport_->call({.method = "POST",
                    .target = collection_path(resource, ns) + "?fieldValidation=Strict&dryRun=All",
                    .body = to_text(object)});
}

Json Client::replace(const Resource& resource, const std::string& ns, const Json& object) {
  const std::string path = object_path(resource, ns, text_at(object, "metadata.name"));
  return parse_object(transport_->call({.method = "PUT", .target = path, .body = to_text(object)}));
}

Json Client::replace_status(const Resource& resource, const std::string& ns, const Json& object) {
  const std::string path = object_path(resource, ns, text_at(object, "metadata.name")) + "/status";
  return parse_object(transport_->call({.method = "PUT", .target = path, .body = to_text(object)}));
}

Json Client::patch_status(const Resource& resource, const std::string& ns, const std::string& name,
                          const Json& patch) {
  return parse_object(transport_->call({.method = "PATCH",
                                        .target = object_path(resource, ns, name) + "/status",
                                        .body = to_text(patch),
                                        .content_type = "application/merge-patch+json"}));
}

Json Client::merge_patch(const Resource& resource, const std::string& ns, const std::string& name,
                         const Json& patch) {
  return parse_object(transport_->call({.method = "PATCH",
                                        .target = object_path(resource, ns, name),
                                        .body = to_text(patch),
                                        .content_type = "application/merge-patch+json"}));
}

void Client::remove(const Resource& resource, const std::string& ns, const std::string& name,
                    const DeleteOptions& options) {
  Json body = {{"apiVersion", "v1"},
               {"kind", "DeleteOptions"},
               {"propagationPolicy", policy_name(options.propagation)}};
  if (!options.uid.empty()) body["preconditions"]["uid"] = options.uid;
  if (options.grace_seconds) body["gracePeriodSeconds"] = *options.grace_seconds;
  try {
    transport_->call({.method = "DELETE", .target = object_path(resource, ns, name), .body = to_text(body)});
  } catch (const ApiError& error) {
    if (!error.not_found()) throw;
  }
}

Listing Client::list(const Resource& resource, const Selection& selection, const ListOptions& options) {
  const std::string first_page = collection_path(resource, selection.ns) +
                                 "?limit=" + std::to_string(options.page_size) + selectors(selection);
  for (int restarts = 0;; ++restarts) {
    Listing listing;
    std::string token;
    try {
      do {
        const Request request{.target = first_page + parameter("continue", token), .stop = options.stop};
        token = add_page(transport_->call(request), options, listing);
      } while (!token.empty());
      return listing;
    } catch (const ApiError& error) {
      if (!error.expired() || restarts == kMaxListRestarts) throw;
    }
  }
}

void Client::watch(const Resource& resource, const Selection& selection, const WatchOptions& options,
                   const std::function<void(WatchEvent)>& on_event) {
  std::string line;
  const auto split_lines = [&](std::string_view data) {
    for (size_t end = data.find('\n'); end != std::string_view::npos; end = data.find('\n')) {
      line += data.substr(0, end);
      data.remove_prefix(end + 1);
      if (!line.empty()) on_event(parse_event(line));
      line.clear();
    }
    line += data;
    if (line.size() > kMaxEventBytes) throw ApiError::malformed("one event a line", line);
  };
  transport_->call({.target = collection_path(resource, selection.ns) +
                              "?watch=true&allowWatchBookmarks=true" +
                              parameter("timeoutSeconds", std::to_string(options.duration.count())) +
                              parameter("resourceVersion", options.resource_version) + selectors(selection),
                    .stream = Stream{.on_data = split_lines, .timeout = options.duration + options.grace},
                    .stop = options.stop});
  if (!line.empty()) on_event(parse_event(line));
}

std::string Client::log(const ContainerName& where, const std::string& since,
                        std::optional<int64_t> last_lines) {
  return transport_->call({.target = container_path(where, "log") + "&timestamps=true" +
                                     parameter("sinceTime", since) +
                                     parameter("tailLines", last_lines ? std::to_string(*last_lines) : "")});
}

void Client::exec(const ContainerName& where, const std::vector<std::string>& command, int ends,
                  const std::stop_token& stop) {
  std::string target = container_path(where, "exec") + "&stdin=true&stdout=true&stderr=true";
  for (const std::string& word : command) target += "&command=" + url_escape(word);
  bool switched = false;
  const auto converse = [&](Wire& wire) {
    switched = true;
    relay_command(wire, ends);
  };
  const std::string body =
      transport_->call({.target = target, .upgrade = Upgrade{kCommandProtocol, converse}, .stop = stop});
  if (!switched) throw ApiError::malformed("a WebSocket", body);
}

}  // namespace deepscale::kube
