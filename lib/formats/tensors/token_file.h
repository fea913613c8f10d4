#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "lib/formats/tensors/converted_text.h"
#include "lib/formats/tensors/token_description.h"
#include "lib/formats/tensors/token_layout.h"
#include "lib/storage/checksum.h"

namespace deepscale {

/// The file that holds the tokens: Megatron's data may also be named by its .idx, or without an ending.
fs::path token_path(const fs::path& path);

/// Stored runs on more than 256 MiB of UTF-8 may have its carriage returns among their tokens.
enum class TextForm { kPlain, kWithReturns };

/// Training data: a one-dimensional .npy of integers, a Megatron .bin with its .idx, or a text file whose
/// bytes, as UTF-8 with "\n" for line ends, are the tokens. It is memory-mapped, so it may be larger than
/// memory. Every fault in it is an InputError.
class TokenFile {
 public:
  TokenFile(const fs::path& path, int64_t vocabulary, TextForm form = TextForm::kPlain);

  const std::string& name() const { return name_; }
  int64_t size() const;
  bool is_text() const { return is_text_; }
  /// Whether it is text that holds records, such as JSON Lines or CSV, and no prose.
  bool holds_records() const;
  const std::optional<TokenDescription>& description() const { return description_; }

  const std::string& stamp() const { return stamp_; }
  /// The tokens' bytes, whatever the file's name and header. Valid for as long as this is.
  Contents contents() const;

  /// Copies the tokens from `first` on, and throws if one is outside the vocabulary.
  void read(int64_t first, std::span<int64_t> tokens) const;

  /// Throws if one of `count` tokens from `first` on is outside the vocabulary.
  void check(int64_t first, int64_t count) const;

  [[noreturn]] void fail(std::string_view problem) const;

 private:
  void open_text(TextForm form);
  void parse_binary();

  std::string name_;
  int64_t vocabulary_;
  std::string stamp_;
  MappedFile file_;
  Bytes data_;
  std::unique_ptr<const ConvertedText> converted_;  // in place of that, unless it is UTF-8 with "\n"
  TokenLayout layout_;
  std::optional<TokenDescription> description_;
  bool is_text_ = true;
};

}  // namespace deepscale
