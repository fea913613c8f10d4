#include "lib/kube/base64.h"

#include <openssl/evp.h>

#include <cctype>

namespace deepscale::kube {

std::string to_base64(const std::string& bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
  return text;
}

std::optional<std::string> from_base64(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c); });
  const size_t padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (text.size() % 4 != 0 || text.find_first_of("=-") < text.size() - padding) return std::nullopt;
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()), text.size());
  if (size < 0) return std::nullopt;
  bytes.resize(size - padding);
  return bytes;
}

}  // namespace deepscale::kube
