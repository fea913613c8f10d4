#pragma once

#include <stdexcept>
#include <string>

#include "lib/base/json.h"

namespace deepscale::kube {

/// A call that failed. what() is the server's message, or says why no usable answer came.
class ApiError : public std::runtime_error {
 public:
  ApiError(int code, const std::string& reason, const std::string& message)
      : std::runtime_error(message), code_(code), reason_(reason) {}

  /// From the Status object in an answer or in a watch's ERROR event.
  static ApiError from_status(int code, const Json& status);

  /// From an answer with an error code, whose body may be a Status or any text.
  static ApiError from_answer(int code, const std::string& body);

  /// An answer that reported success, but whose content is not what was asked for.
  static ApiError malformed(const std::string& what_it_should_be, std::string_view content);

  /// The HTTP status, or 0 if no answer arrived. After 0, a write may or may not have been applied.
  int code() const { return code_; }

  /// The Status reason, such as "Invalid"; empty if the server sent no Status.
  std::string reason() const { return reason_.what(); }

  /// False for a 404 without a Status, which comes from a wrong path and says nothing of the object.
  bool not_found() const { return code_ == 404 && reason() == "NotFound"; }
  /// The object changed, or has another UID: read it again and decide afresh.
  bool conflict() const { return code_ == 409 && reason() == "Conflict"; }
  bool already_exists() const { return code_ == 409 && reason() == "AlreadyExists"; }
  bool forbidden() const { return code_ == 403; }
  bool invalid() const { return code_ == 422; }
  /// A resource version or a continue token is too old.
  bool expired() const { return code_ == 410; }

 private:
  int code_;
  std::runtime_error reason_;  // as a string that is copied without throwing
};

}  // namespace deepscale::kube
