#include "lib/rpc/signing.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <span>
#include <stdexcept>
#include <vector>

namespace deepscale::rpc {
namespace {

std::string to_hex(std::span<const unsigned char> bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

}  // namespace

std::string random_hex(size_t bytes) {
  std::vector<unsigned char> buffer(bytes);
  if (RAND_bytes(buffer.data(), static_cast<int>(bytes)) != 1)
    throw std::runtime_error("OpenSSL has no randomness");
  return to_hex(buffer);
}

std::string sign(std::string_view key, std::string_view message) {
  std::vector<unsigned char> digest(32);
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(),
           nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL has no HMAC-SHA256");
  }
  return to_hex(digest);
}

bool is_signed(std::string_view key, std::string_view message, std::string_view signature) {
  const std::string expected = sign(key, message);
  return signature.size() == expected.size() &&
         CRYPTO_memcmp(signature.data(), expected.data(), expected.size()) == 0;
}

std::string job_key(std::string_view master_key, std::string_view job_uid) {
  return sign(master_key, "job " + std::string(job_uid));
}

std::string rendezvous_key(std::string_view job_key) { return sign(job_key, "rendezvous v1"); }

std::string master_key_id(std::string_view master_key) { return sign(master_key, "id"); }

}  // namespace deepscale::rpc
