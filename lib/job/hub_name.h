#pragma once

// `train.model: hf://ORG/NAME[@REVISION]`.

#include <algorithm>
#include <cctype>
#include <string_view>

#include "lib/base/error.h"
#include "lib/base/json.h"

namespace deepscale {

inline constexpr std::string_view kHubScheme = "hf://";

/// The hub gave no answer here, even when asked again. From elsewhere it might.
class HubUnreachable : public InputError {
 public:
  using InputError::InputError;
};

inline bool is_on_hub(const Json& model) { return text_at(model, "").starts_with(kHubScheme); }

/// Of a text that starts with the scheme.
inline bool is_well_formed_hub_name(std::string_view text) {
  const auto is_word = [](std::string_view word, std::string_view marks) {
    return !word.empty() && word.front() != '.' && word.find("..") == std::string_view::npos &&
           std::ranges::all_of(word, [&](unsigned char letter) {
             return std::isalnum(letter) != 0 ||
                    marks.find(static_cast<char>(letter)) != std::string_view::npos;
           });
  };
  text.remove_prefix(kHubScheme.size());
  const std::string_view name = text.substr(0, text.find('@'));
  const size_t slash = name.find('/');
  return slash != std::string_view::npos && is_word(name.substr(0, slash), "-_.") &&
         is_word(name.substr(slash + 1), "-_.") &&
         (name.size() == text.size() || is_word(text.substr(name.size() + 1), "-_./+="));
}

}  // namespace deepscale
