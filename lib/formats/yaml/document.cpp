#include "lib/formats/yaml/document.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cmath>
#include <istream>
#include <map>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "lib/base/format.h"
#include "lib/formats/yaml/scalar.h"
#include "lib/formats/yaml/syntax_error.h"

namespace deepscale::yaml {
namespace {

// Anchors and aliases may copy this much. Kubernetes stores no object larger than 1.5 MiB.
constexpr size_t kMaxCopiedBytes = size_t{32} << 20;
constexpr size_t kBytesPerValue = 64;

constexpr size_t kMaxLookahead = size_t{2} << 20;

// Hands the text to yaml-cpp. That reads to the end of a list or mapping in brackets before it reports the
// start, at over 200 bytes of memory for each byte, so it may get only so far ahead.
class RationedText final : public std::streambuf {
 public:
  explicit RationedText(std::string_view text) : text_(text) {}

  void note_progress() { settled_ = given_; }

 private:
  int_type underflow() override {
    if (given_ == text_.size()) return traits_type::eof();
    if (given_ - settled_ > kMaxLookahead) {
      throw SyntaxError(settled_,
                        formatted("a value near here runs on for more than {} MiB; look for a bracket "
                                  "or quote that is not closed",
                                  kMaxLookahead >> 20));
    }
    char* begin = const_cast<char*>(text_.data());
    char* next = begin + given_;
    given_ = std::min(given_ + 256, text_.size());
    setg(begin, next, begin + given_);
    return traits_type::to_int_type(*next);
  }

  std::string_view text_;
  size_t given_ = 0;
  size_t settled_ = 0;
};

struct Node {
  Json value;
  size_t offset = 0;
  size_t bytes = kBytesPerValue;  // roughly the memory that a copy takes
  size_t height = 0;
  bool is_merge_key = false;
};

struct OpenCollection {
  Node node;
  YAML::anchor_t anchor;
  bool in_brackets;
  std::optional<Node> key;
};

// Unlike the YAML specification, kubectl lets a merge replace the keys written above it.
void merge_into(Json& mapping, const Node& source) {
  const Json sources = source.value.is_array() ? source.value : Json::array({source.value});
  for (const Json& each : sources | std::views::reverse) {
    if (!each.is_object()) throw SyntaxError(source.offset, "'<<' needs a mapping or a list of mappings");
    mapping.update(each);
  }
}

Json finished_value(Node node) {
  if (!node.value.is_number()) return std::move(node.value);
  if (!std::isfinite(node.value.get<double>())) {
    throw SyntaxError(node.offset, "JSON has no infinity or NaN; write a finite number, or quote the text");
  }
  return as_sent(node.value);
}

// yaml-cpp writes the escapes \N and \_ as one Latin-1 byte each.
std::string with_mended_escapes(const std::string& text) {
  std::string out;
  int tail = 0;
  for (const unsigned char byte : text) {
    if (tail == 0 && (byte == 0x85 || byte == 0xA0)) out += '\xC2';
    tail = tail > 0 ? tail - 1 : (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
    out += static_cast<char>(byte);
  }
  return out;
}

// Builds the Json from the parser's events. yaml-cpp's own tree would allow cycles and hide their size.
class Builder final : public YAML::EventHandler {
 public:
  Builder(std::string_view text, RationedText& source) : text_(text), source_(source) {}

  Json take_result() { return std::move(result_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true)) {
      throw SyntaxError(mark.pos, "this text continues no list or mapping above it; check its indentation");
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    check_null_is_meant(mark.pos);
    add({.offset = static_cast<size_t>(mark.pos)}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const auto offset = static_cast<size_t>(mark.pos);
    check_quote_is_closed(offset);
    add({.value = resolve_scalar(with_mended_escapes(text), tag, offset),
         .offset = offset,
         .bytes = kBytesPerValue + text.size(),
         .is_merge_key = text == "<<" && (tag == "?" || tag == "tag:yaml.org,2002:merge")},
        anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) throw SyntaxError(mark.pos, "this alias is inside the value it refers to");
    check_depth(target->second.height, mark.pos);
    Node node = copy(target->second, mark.pos);
    node.offset = mark.pos;
    add(std::move(node), YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open(Json::array(), mark.pos, anchor, style);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open(Json::object(), mark.pos, anchor, style);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  // yaml-cpp lets the end of the text close a quote, which would swallow the rest of the file.
  void check_quote_is_closed(size_t start) const {
    while (start < text_.size() && (text_[start] == '&' || text_[start] == '!')) {
      start = text_.find_first_not_of(" \t\n", text_.find_first_of(" \t\n", start));
    }
    if (start >= text_.size() || (text_[start] != '"' && text_[start] != '\'')) return;
    const char quote = text_[start];
    for (size_t at = start + 1; at < text_.size(); ++at) {
      if (quote == '"' ? text_[at] == '\\' : text_.substr(at, 2) == "''") {
        ++at;
      } else if (text_[at] == quote) {
        return;
      }
    }
    throw SyntaxError(start, "this quote is never closed");
  }

  // yaml-cpp makes up a null for a last key that lacks its colon, such as `steps:10`, and for `[1,,2]`.
  void check_null_is_meant(size_t offset) const {
    if (open_.empty() || offset >= text_.size()) return;
    const OpenCollection& parent = open_.back();
    if (parent.key && !parent.in_brackets && offset == parent.key->offset) {
      throw SyntaxError(offset, "expected 'key: value', with a plain space after the colon");
    }
    if (parent.node.value.is_array() && text_[offset] == ',') {
      throw SyntaxError(offset, "a list item is missing before this ','");
    }
  }

  void check_depth(size_t height, size_t offset) const {
    if (open_.size() + height > kMaxDepth) {
      throw SyntaxError(offset, formatted("lists and mappings nest more than {} deep", kMaxDepth));
    }
  }

  Node copy(const Node& node, size_t offset) {
    copied_bytes_ += node.bytes;
    if (copied_bytes_ > kMaxCopiedBytes) {
      throw SyntaxError(offset, formatted("aliases expand to more than {} MiB", kMaxCopiedBytes >> 20));
    }
    return node;
  }

  void open(Json empty, size_t offset, YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
    check_depth(1, offset);
    open_.push_back({.node = {.value = std::move(empty), .offset = offset, .height = 1},
                     .anchor = anchor,
                     .in_brackets = style == YAML::EmitterStyle::Flow});
  }

  void close() {
    OpenCollection collection = std::move(open_.back());
    open_.pop_back();
    add(std::move(collection.node), collection.anchor);
  }

  void add(Node node, YAML::anchor_t anchor) {
    source_.note_progress();
    if (anchor != YAML::NullAnchor) anchors_[anchor] = copy(node, node.offset);
    if (open_.empty()) {
      result_ = finished_value(std::move(node));
      return;
    }
    Node& parent = open_.back().node;
    std::optional<Node>& key = open_.back().key;
    parent.bytes += node.bytes;
    parent.height = std::max(parent.height, node.height + 1);
    if (parent.value.is_array()) {
      parent.value.push_back(finished_value(std::move(node)));
    } else if (!key) {
      key = std::move(node);
    } else if (key->is_merge_key) {
      merge_into(parent.value, node);
      key.reset();
    } else {
      parent.value[key_name(key->value, key->offset)] = finished_value(std::move(node));
      key.reset();
    }
  }

  std::string_view text_;
  RationedText& source_;
  bool started_ = false;
  std::vector<OpenCollection> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  size_t copied_bytes_ = 0;
  Json result_;
};

std::string explain(const std::string& message, std::string_view before) {
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  if (line.find('\t') < line.find_first_not_of(" \t")) return "this line is indented with a tab; use spaces";
  if (before.find(":\u00A0") != std::string_view::npos || line.find("\u00A0") != std::string_view::npos) {
    return "a no-break space (U+00A0) on or above this line is no space to YAML; type a plain one";
  }
  if (message == YAML::ErrorMsg::UNKNOWN_TOKEN)
    return "this character is special in YAML; put the text in quotes";
  if (message == YAML::ErrorMsg::MAP_VALUE) {
    return "':' is not allowed here; check the indentation, or quote a value that contains ': '";
  }
  if (message == YAML::ErrorMsg::END_OF_MAP || message == YAML::ErrorMsg::END_OF_SEQ) {
    return "this text continues no list or mapping above it; check its indentation and quotes";
  }
  if (message == YAML::ErrorMsg::END_OF_MAP_FLOW) return "expected ',' or '}'";
  if (message == YAML::ErrorMsg::END_OF_SEQ_FLOW) return "expected ',' or ']'";
  return message;
}

}  // namespace

Json read_document(std::string_view text) {
  RationedText source(text);
  std::istream stream(&source);
  Builder builder(text, source);
  try {
    YAML::Parser parser(stream);
    parser.HandleNextDocument(builder);
    parser.HandleNextDocument(builder);  // yaml-cpp takes stray text for a new document, which is refused
  } catch (const YAML::Exception& error) {
    const size_t offset = std::max(error.mark.pos, 0);
    throw SyntaxError(offset, explain(error.msg, text.substr(0, offset + 1)));
  }
  return builder.take_result();
}

}  // namespace deepscale::yaml
