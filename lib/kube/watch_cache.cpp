#include "lib/kube/watch_cache.h"

#include "lib/kube/retry.h"

namespace deepscale::kube {
namespace {

using Clock = std::chrono::steady_clock;

std::pair<std::string, std::string> key_of(const Json& object) {
  return {text_at(object, "metadata.namespace"), text_at(object, "metadata.name")};
}

bool equal_except(const Json& left, const Json& right, const std::string& ignored_key) {
  if (!left.is_object() || !right.is_object() || left.size() != right.size()) return left == right;
  for (auto field = left.begin(); field != left.end(); ++field) {
    const auto other = right.find(field.key());
    if (other == right.end() || (field.key() != ignored_key && *field != *other)) return false;
  }
  return true;
}

bool equal_except_version(const Json& left, const Json& right) {
  return equal_except(left, right, "metadata") &&
         equal_except(at_path(left, "metadata"), at_path(right, "metadata"), "resourceVersion");
}

/// Without the spare capacity that serialising leaves.
std::string compact_text(const Json& object) {
  std::string text = to_text(object);
  text.shrink_to_fit();
  return text;
}

std::shared_ptr<const Json> parse_shared(const std::string& text) {
  return std::make_shared<const Json>(Json::parse(text));
}

// For use in a handler.
std::string current_problem() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an unknown exception";
  }
}

}  // namespace

WatchCache::WatchCache(Client& client, Options options)
    : client_(client),
      options_(std::move(options)),
      selection_{options_.ns, options_.label_selector, options_.field_selector},
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

bool WatchCache::synced() const {
  const std::scoped_lock lock(mutex_);
  return synced_;
}

std::shared_ptr<const Json> WatchCache::get(const std::string& ns, const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find({ns, name});
  return entry == entries_.end() ? nullptr : parse_shared(entry->second.text);
}

std::vector<std::shared_ptr<const Json>> WatchCache::snapshot() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<const Json>> objects;
  objects.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) objects.push_back(parse_shared(entry.text));
  return objects;
}

void WatchCache::run(const std::stop_token& stop) {
  list_watch::State state;
  while (!stop.stop_requested()) {
    state = list_watch::next_state(state, perform(state, stop), options_.backoff);
    pause(state.pause, stop);
  }
}

list_watch::Outcome WatchCache::perform(const list_watch::State& state, const std::stop_token& stop) {
  const Clock::time_point start = Clock::now();
  list_watch::Outcome outcome;
  try {
    if (const auto* watch = std::get_if<list_watch::Watch>(&state.action)) {
      const WatchOptions limits{watch->resource_version, options_.watch_duration, options_.watch_grace, stop};
      client_.watch(options_.resource, selection_, limits, [&](WatchEvent event) {
        outcome.resource_version = text_at(event.object, "metadata.resourceVersion");
        apply(std::move(event));
      });
    } else {
      outcome.resource_version = relist(stop);
    }
  } catch (const ApiError& error) {
    outcome.error_code = error.code();
    const bool routine = error.expired() && std::holds_alternative<list_watch::Watch>(state.action);
    if (!routine && !stop.stop_requested()) report(error.what());
  } catch (...) {
    outcome.error_code = 500;
    report(current_problem());
  }
  outcome.duration = std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - start);
  return outcome;
}

std::string WatchCache::relist(const std::stop_token& stop) {
  // Trimming may drop the fields that identify an object, so they travel beside it.
  const auto identify_and_trim = [this](Json object) {
    const Key key = key_of(object);
    Json item = Json::array({key.first, key.second, text_at(object, "metadata.uid")});
    item.push_back(compact_text(trimmed(std::move(object))));
    return item;
  };
  Listing listing = client_.list(options_.resource, selection_,
                                 {.trim = identify_and_trim, .page_size = options_.page_size, .stop = stop});
  std::map<Key, Entry> listed;
  for (Json& item : listing.items) {
    const auto take = [&](size_t index) { return std::move(item[index].get_ref<std::string&>()); };
    listed[{take(0), take(1)}] = {take(2), take(3)};
    item = nullptr;
  }
  std::map<Key, Entry> previous;
  const bool is_first = !synced();
  {
    const std::scoped_lock lock(mutex_);
    previous = std::exchange(entries_, std::move(listed));
    synced_ = true;
  }
  for (const auto& [key, before] : previous) {
    if (!entries_.contains(key) && !stop.stop_requested()) announce(before, {}, {});
  }
  for (const auto& [key, after] : entries_) {
    if (stop.stop_requested()) break;
    const auto before = previous.extract(key);
    announce(before ? before.mapped() : Entry(), after, Json::parse(after.text));
  }
  if (is_first && options_.on_synced) options_.on_synced();
  return listing.resource_version;
}

void WatchCache::apply(WatchEvent event) {
  if (event.type == WatchEvent::Type::kBookmark) return;
  const Key key = key_of(event.object);
  Entry after;
  if (event.type == WatchEvent::Type::kStored) {
    after.uid = text_at(event.object, "metadata.uid");
    event.object = trimmed(std::move(event.object));
    after.text = compact_text(event.object);
  }
  Entry before;
  {
    const std::scoped_lock lock(mutex_);
    before = std::exchange(entries_[key], after);
    if (after.text.empty()) entries_.erase(key);
  }
  announce(before, after, event.object);
}

// To leave the object out would make it look deleted.
Json WatchCache::trimmed(Json object) const {
  if (!options_.trim) return object;
  try {
    return options_.trim(object);
  } catch (...) {
    report("cannot trim " + text_at(object, "metadata.name") + ": " + current_problem());
    return object;
  }
}

void WatchCache::announce(const Entry& before, const Entry& after, const Json& object) const {
  if (!before.text.empty()) {
    const Json earlier = Json::parse(before.text);
    if (!after.text.empty() && before.uid == after.uid) {
      const bool is_same =
          options_.tells_versions ? earlier == object : equal_except_version(earlier, object);
      if (!is_same) notify(&earlier, &object);
      return;
    }
    notify(&earlier, nullptr);
  }
  if (!after.text.empty()) notify(nullptr, &object);
}

void WatchCache::notify(const Json* before, const Json* after) const {
  try {
    if (options_.on_change) options_.on_change(before, after);
  } catch (...) {
    report("cannot handle a change: " + current_problem());
  }
}

void WatchCache::report(const std::string& problem) const {
  try {
    if (options_.on_error) options_.on_error("watching " + options_.resource.plural + ": " + problem);
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nobody left to tell
  }
}

}  // namespace deepscale::kube
