#pragma once

// The text of calls and answers. Each is lines: its signature, and then all that is signed. The JSON comes
// last, and is parsed only once the signature holds.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/json.h"
#include "lib/rpc/http.h"

namespace deepscale::rpc {

/// For whom a call is meant, and what makes it unique.
struct Envelope {
  std::string job_uid;
  std::string pod_uid;
  std::string challenge;
  std::string nonce;
};

struct OpenedCall {
  Envelope envelope;
  std::string key;
  Json request;
};

/// Whether an answer to /challenge may go into an envelope.
bool is_challenge(const HttpAnswer& answer);

/// All of a call that comes before `request`, which is JSON.
std::string call_head(const std::string& key, const Envelope& envelope, std::string_view request);

/// Nothing, unless it is a call that is signed with the key of the job that it names.
std::optional<OpenedCall> open_call(
    const std::string& body, const std::function<std::optional<std::string>(const std::string& job)>& key_of);

std::string seal_answer(const OpenedCall& call, const Json& answer);

/// Nothing, unless it is the signed answer to the call in that envelope.
std::optional<Json> open_answer(const std::string& key, const Envelope& envelope, const std::string& body);

}  // namespace deepscale::rpc
