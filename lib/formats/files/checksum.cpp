#include "formats/files/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/format.h"

namespace deepscale {

std::string checksum(Bytes bytes) { return formatted("{:016x}", XXH3_64bits(bytes.data(), bytes.size())); }

std::string fingerprint(Bytes bytes) {
  constexpr size_t kSamples = 16;
  constexpr size_t kSampleSize = 65536;
  if (bytes.size() <= kSamples * kSampleSize) return checksum(bytes);
  std::string summary = std::to_string(bytes.size());
  for (size_t i = 0; i < kSamples; ++i) {
    summary += checksum(bytes.subspan((bytes.size() - kSampleSize) * i / (kSamples - 1), kSampleSize));
  }
  return checksum(bytes_of(summary));
}

}  // namespace deepscale
