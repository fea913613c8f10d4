#include "lib/storage/shared_checksum.h"

#include "lib/base/format.h"

namespace deepscale {
namespace {

constexpr size_t kChunkBytes = 16 << 20;

uint64_t from_hexadecimal(const std::string& digits) { return std::stoull(digits, nullptr, 16); }

}  // namespace

std::string file_stamp(const fs::path& path) {
  return formatted("{} {} {}\n", fs::absolute(path).string(), fs::file_size(path),
                   fs::last_write_time(path).time_since_epoch().count());
}

// A sum of one term for each chunk, so that the ranks may take them in any order.
std::string checksum_share(const ChecksumInput& input, int rank, int ranks, const OnProgress& on_progress) {
  int64_t chunks = 0;
  for (const Contents& part : input.parts) chunks += (part.size + kChunkBytes - 1) / kChunkBytes;
  uint64_t sum = 0;
  int64_t chunk = 0;
  for (const Contents& part : input.parts) {
    for (size_t offset = 0; offset < part.size; offset += kChunkBytes, ++chunk) {
      if (chunk % ranks != rank) continue;
      on_progress("reading the data and the model for their checksums", chunk - rank, chunks);
      const std::string own = part.checksum(offset, std::min(kChunkBytes, part.size - offset));
      sum += from_hexadecimal(checksum(bytes_of(formatted("{} {}", chunk, own))));
    }
  }
  return formatted("{:016x}", sum);
}

std::string join_shares(const std::vector<std::string>& shares) {
  uint64_t sum = 0;
  for (const std::string& share : shares) sum += from_hexadecimal(share);
  return formatted("{:016x}", sum);
}

}  // namespace deepscale
