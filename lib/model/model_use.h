#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/base/text.h"

namespace deepscale {

/// How a model must be used, given the data that it was trained on. An export tells transformers.
struct ModelUse {
  std::vector<int64_t> end_tokens;  ///< Those that end an answer or a text.
  std::string chat_template;        ///< Empty if the data has no chats.
  std::string tokenizer_class;  ///< Empty unless the one that the model's folder names gives other tokens.
  std::map<int64_t, std::string> tokens;  ///< Some of those in the data, as its tokenizer spells them.
};

/// A token or a list of them, as `eos_token_id` may be.
inline std::vector<int64_t> tokens_in(const Json& value) {
  std::vector<int64_t> tokens;
  for (const Json& token : value) {
    if (token.is_number_integer()) tokens.push_back(token);
  }
  return tokens;
}

/// From the fields that a description of tokens and a checkpoint's manifest share.
inline ModelUse model_use_in(const Json& object) {
  ModelUse use{tokens_in(at_path(object, "endTokens")), text_at(object, "chatTemplate"),
               text_at(object, "tokenizerClass")};
  for (const auto& [id, token] : at_path(object, "tokens").items())
    use.tokens[parse_number<int64_t>(id).value_or(-1)] = text_at(token, "");
  return use;
}

}  // namespace deepscale
