#pragma once

#include "lib/base/json.h"
#include "lib/storage/objects.h"

namespace deepscale {

/// For an object of that size, within S3's limits: at most 10,000 parts, of at least 5 MiB.
size_t part_size(uint64_t object_size);

/// A multipart upload, of which no reader sees anything until it is completed. Whoever aborts it meanwhile
/// makes that fail. Throws StoreError.
class Upload {
 public:
  Upload(const fs::path& url, const std::string& note);
  /// Goes on from what `hand_over` gave, perhaps in another process.
  explicit Upload(const Json& handed_over);
  Upload(const Upload&) = delete;
  /// Aborts it unless it is completed or handed over.
  ~Upload();

  /// Sends the next parts, several at once. All but the last call must give a multiple of `part`, which is by
  /// default that for an object of just these bytes.
  void send(Bytes bytes, const OnBytes& on_bytes = {}, size_t part = 0);
  void complete();
  Json hand_over();

 private:
  OpenUpload upload_;
  std::string note_;
  std::vector<std::string> tags_;
  uint64_t size_ = 0;
  bool has_ended_ = false;
};

}  // namespace deepscale
