#include "lib/storage/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "lib/base/format.h"
#include "lib/storage/resident.h"

namespace deepscale {

std::string checksum(Bytes bytes) { return formatted("{:016x}", XXH3_64bits(bytes.data(), bytes.size())); }

Contents mapped_contents(Bytes bytes) {
  return {bytes.size(), [bytes](size_t offset, size_t count) {
            std::string sum = checksum(bytes.subspan(offset, count));
            release_mapped(bytes.subspan(offset, count));
            return sum;
          }};
}

std::string fingerprint(const Contents& contents) {
  constexpr size_t kSamples = 16;
  constexpr size_t kSampleSize = 65536;
  if (contents.size <= kSamples * kSampleSize) return contents.checksum(0, contents.size);
  std::string summary = std::to_string(contents.size);
  for (size_t i = 0; i < kSamples; ++i)
    summary += contents.checksum((contents.size - kSampleSize) * i / (kSamples - 1), kSampleSize);
  return checksum(bytes_of(summary));
}

}  // namespace deepscale
