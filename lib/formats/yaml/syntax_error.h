#pragma once

#include <stdexcept>
#include <string>

namespace deepscale::yaml {

/// A fault at a byte of the decoded text. The reader adds the file's name, the line and the column.
class SyntaxError : public std::runtime_error {
 public:
  SyntaxError(size_t offset, const std::string& cause) : std::runtime_error(cause), offset_(offset) {}
  size_t offset() const { return offset_; }

 private:
  size_t offset_;
};

}  // namespace deepscale::yaml
