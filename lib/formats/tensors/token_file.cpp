#include "lib/formats/tensors/token_file.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "lib/base/encoding.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/storage/shared_checksum.h"

namespace deepscale {
namespace {

constexpr size_t kSniffedBytes = 65536;

fs::path must_be_data(const fs::path& path) {
  if (!fs::exists(path)) {
    throw InputError(formatted("the data {} does not exist. Copy the data there, or correct the path",
                               fs::absolute(path).string()));
  }
  if (!fs::is_regular_file(path)) {
    throw InputError(formatted("the data {} is not a file. Name one .npy, .bin or text file", path.string()));
  }
  return path;
}

template <typename Stored>
void widen(const std::byte* from, bool reversed, std::span<int64_t> tokens) {
  for (int64_t& token : tokens) {
    Stored stored;
    std::memcpy(&stored, from, sizeof stored);
    if (reversed) std::ranges::reverse(std::as_writable_bytes(std::span(&stored, 1)));
    token = static_cast<int64_t>(+stored);
    from += sizeof stored;
  }
}

}  // namespace

fs::path token_path(const fs::path& path) {
  if (path.extension() == ".idx") return fs::path(path).replace_extension(".bin");
  const fs::path with_ending = path.string() + ".bin";
  return !fs::exists(path) && fs::exists(with_ending) ? with_ending : path;
}

TokenFile::TokenFile(const fs::path& path, int64_t vocabulary, TextForm form)
    : name_(must_be_data(token_path(path))),
      vocabulary_(vocabulary),
      stamp_(file_stamp(name_)),
      file_(name_),
      data_(file_.bytes()) {
  if (text_of(data_).starts_with(kNpyMagic) || fs::path(name_).extension() == ".bin") {
    parse_binary();
  } else if (path.extension() == ".npy") {
    fail("is no .npy file. Write it with numpy.save");
  } else {
    open_text(form);
  }
}

void TokenFile::open_text(TextForm form) {
  const std::string_view start = text_of(data_).substr(0, kSniffedBytes);
  if (decode_text(std::string(start)).find('\0') != std::string::npos)
    fail("is neither text nor a .npy file. Unpack it, or save the tokens with numpy.save");
  const bool has_other_line_ends = start.find('\r') < start.find('\n');
  if (is_utf16(start) || (has_other_line_ends && form == TextForm::kPlain)) {
    converted_ = std::make_unique<const ConvertedText>(data_);
  } else if (start.starts_with("\xEF\xBB\xBF")) {
    data_ = data_.subspan(3);
  }
}

void TokenFile::parse_binary() {
  is_text_ = false;
  const bool is_npy = text_of(data_).starts_with(kNpyMagic);
  const fs::path index = fs::path(name_).replace_extension(".idx");
  if (!is_npy && !fs::exists(index))
    fail(formatted("has no {} beside it, which tells the type of its tokens", index.filename().string()));
  try {
    layout_ = is_npy ? npy_layout(text_of(data_))
                     : megatron_layout(text_of(MappedFile(index).bytes()), data_.size());
    description_ = parse_token_description(data_.subspan(layout_.offset + layout_.bytes));
  } catch (const InputError& error) {
    fail(error.what());
  }
  data_ = data_.subspan(layout_.offset, layout_.bytes);
}

int64_t TokenFile::size() const {
  return static_cast<int64_t>(converted_ ? converted_->size() : data_.size() / layout_.width);
}

bool TokenFile::holds_records() const {
  if (!is_text_) return false;
  const std::string ending = lower_case(fs::path(name_).extension().string());
  for (const char* known : {".json", ".jsonl", ".jsonlines", ".ndjson", ".csv", ".tsv", ".yaml", ".yml"}) {
    if (ending == known) return true;
  }
  const std::string start = decode_text(std::string(text_of(file_.bytes()).substr(0, kSniffedBytes)));
  std::string opening;  // without white space
  for (size_t at = 0; at < start.size() && opening.size() < 3; ++at) {
    if (start[at] != ' ' && start[at] != '\t' && start[at] != '\n') opening += start[at];
  }
  return opening.starts_with("{\"") || opening.starts_with("[\"") || opening == "[{\"" || opening == "[[\"";
}

Contents TokenFile::contents() const {
  if (!converted_) return mapped_contents(data_);
  return {converted_->size(), [text = converted_.get()](size_t offset, size_t count) {
            return checksum(bytes_of(text->read(offset, count)));
          }};
}

void TokenFile::read(int64_t first, std::span<int64_t> tokens) const {
  const std::string text = converted_ ? converted_->read(first, tokens.size()) : "";
  const std::byte* from = converted_ ? bytes_of(text).data() : data_.data() + first * layout_.width;
  const auto convert = layout_.width == 1   ? (layout_.is_signed ? widen<int8_t> : widen<uint8_t>)
                       : layout_.width == 2 ? (layout_.is_signed ? widen<int16_t> : widen<uint16_t>)
                       : layout_.width == 4 ? (layout_.is_signed ? widen<int32_t> : widen<uint32_t>)
                                            : widen<int64_t>;
  convert(from, layout_.is_big_endian, tokens);
  const auto bad =
      std::ranges::find_if(tokens, [&](int64_t token) { return token < 0 || token >= vocabulary_; });
  if (bad == tokens.end()) return;
  fail(formatted("token {} at position {} is outside the model's vocabulary of {}. {}", *bad,
                 first + (bad - tokens.begin()), vocabulary_,
                 is_text_ ? "Text is read as bytes, so vocab_size must be at least 256"
                          : "Tokenize the data with this model's tokenizer, or raise vocab_size"));
}

void TokenFile::check(int64_t first, int64_t count) const {
  if (!layout_.is_signed && layout_.width < 4 && vocabulary_ >= (1 << (8 * layout_.width))) return;
  std::vector<int64_t> chunk(8192);
  for (int64_t done = 0; done < count; done += std::ssize(chunk)) {
    read(first + done, std::span(chunk).first(std::min(std::ssize(chunk), count - done)));
  }
}

void TokenFile::fail(std::string_view problem) const {
  throw InputError(formatted("{}: {}", name_, problem));
}

}  // namespace deepscale
