#include "lib/s3/sdk_store.h"

#include <aws/core/auth/AWSCredentialsProvider.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListMultipartUploadsRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include <algorithm>
#include <mutex>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/base/url.h"
#include "lib/s3/client.h"

namespace deepscale {
namespace {

namespace model = Aws::S3::Model;
using Client = Aws::S3::S3Client;

constexpr const char* kNoteKey = "deepscale";

/// Takes a body straight into the caller's memory. The SDK can read its start back, in case it is an error.
class BodyInto : public std::streambuf {
 public:
  explicit BodyInto(std::span<std::byte> into) : into_(into) {}

  size_t count() const { return count_; }

 private:
  std::streamsize xsputn(const char* text, std::streamsize size) override {
    constexpr size_t kLongestError = 16384;
    const std::string_view more(text, size);
    if (count_ < into_.size())
      std::ranges::copy(bytes_of(more.substr(0, into_.size() - count_)), into_.subspan(count_).begin());
    start_ += more.substr(0, kLongestError - start_.size());
    setg(start_.data(), start_.data(), start_.data() + start_.size());
    count_ += size;
    return size;
  }

  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode which) override {
    const bool tells = offset == 0 && from == std::ios::cur;
    return !tells ? -1 : which == std::ios::out ? static_cast<off_type>(count_) : gptr() - eback();
  }

  std::span<std::byte> into_;
  std::string start_;
  size_t count_ = 0;
};

template <typename Request>
Request request_for(const fs::path& url) {
  const auto [bucket, key] = split_s3(url);
  Request request;
  request.SetBucket(bucket);
  if constexpr (requires { request.SetKey(key); }) {
    request.SetKey(key);
  } else {
    request.SetPrefix(key);
  }
  return request;
}

template <typename Result>
ObjectInfo info_in(const Result& result, const fs::path& url) {
  const auto note = result.GetMetadata().find(kNoteKey);
  return {url, static_cast<uint64_t>(result.GetContentLength()), result.GetETag(),
          result.GetLastModified().UnderlyingTimestamp(),
          note == result.GetMetadata().end() ? "" : note->second};
}

fs::path url_in(const std::string& start, const std::string& key) {
  return formatted("{}{}/{}", kS3Scheme, split_s3(start).bucket, key);
}

class SdkStore final : public ObjectStore {
 public:
  ObjectInfo head(const fs::path& url) override {
    return info_in(send(&Client::HeadObject, request_for<model::HeadObjectRequest>(url), url, "s3:GetObject"),
                   url);
  }

  ObjectInfo get(const fs::path& url, uint64_t offset, std::span<std::byte> into,
                 const std::string& tag) override {
    auto request = request_for<model::GetObjectRequest>(url);
    request.SetRange(formatted("bytes={}-{}", offset, offset + into.size() - 1));
    if (!tag.empty()) request.SetIfMatch(tag);
    BodyInto body(into);
    request.SetResponseStreamFactory([&] { return Aws::New<Aws::IOStream>("", &(body = BodyInto(into))); });
    const auto result = send(&Client::GetObject, request, url, "s3:GetObject and s3:ListBucket");
    ObjectInfo info = info_in(result, url);
    const std::string& range = result.GetContentRange();
    if (range.empty() && offset > 0)
      throw StoreError(StoreError::Kind::kRefused, url, "the store does not serve ranges. Use one that does");
    info.size = parse_number<uint64_t>(range.substr(range.rfind('/') + 1)).value_or(info.size);
    if (body.count() < std::min<uint64_t>(into.size(), info.size - offset))
      throw StoreError(StoreError::Kind::kPassing, url, "its download keeps breaking off. Check the network");
    return info;
  }

  std::string put(const fs::path& url, Bytes contents, const std::optional<std::string>& replaced,
                  const std::string& note) override {
    auto request = request_for<model::PutObjectRequest>(url);
    if (replaced) replaced->empty() ? request.SetIfNoneMatch("*") : request.SetIfMatch(*replaced);
    if (!note.empty()) request.AddMetadata(kNoteKey, note);
    return send_body(&Client::PutObject, request, url, contents);
  }

  void remove(const fs::path& url) override {
    send(&Client::DeleteObject, request_for<model::DeleteObjectRequest>(url), url, "s3:DeleteObject");
  }

  Listing list(const std::string& start, bool is_deep, const std::string& page) override {
    auto request = request_for<model::ListObjectsV2Request>(start);
    if (!is_deep) request.SetDelimiter("/");
    if (!page.empty()) request.SetContinuationToken(page);
    const auto result = send(&Client::ListObjectsV2, request, start, "s3:ListBucket");
    Listing listing{.next_page = result.GetIsTruncated() ? result.GetNextContinuationToken() : ""};
    for (const model::Object& each : result.GetContents()) {
      listing.objects.push_back({url_in(start, each.GetKey()), static_cast<uint64_t>(each.GetSize()),
                                 each.GetETag(), each.GetLastModified().UnderlyingTimestamp()});
    }
    for (const model::CommonPrefix& each : result.GetCommonPrefixes())
      listing.folders.push_back(url_in(start, each.GetPrefix().substr(0, each.GetPrefix().size() - 1)));
    return listing;
  }

  // A page is named by an upload's id, a line feed, and its key.
  Listing list_uploads(const std::string& start, const std::string& page) override {
    auto request = request_for<model::ListMultipartUploadsRequest>(start);
    if (const size_t feed = page.find('\n'); feed != std::string::npos) {
      request.SetUploadIdMarker(page.substr(0, feed));
      request.SetKeyMarker(page.substr(feed + 1));
    }
    const auto result = send(&Client::ListMultipartUploads, request, start, "s3:ListBucketMultipartUploads");
    Listing listing;
    if (result.GetIsTruncated())
      listing.next_page = result.GetNextUploadIdMarker() + "\n" + result.GetNextKeyMarker();
    for (const model::MultipartUpload& each : result.GetUploads())
      listing.uploads.push_back({url_in(start, each.GetKey()), each.GetUploadId()});
    return listing;
  }

  OpenUpload begin_upload(const fs::path& url, const std::string& note) override {
    auto request = request_for<model::CreateMultipartUploadRequest>(url);
    if (!note.empty()) request.AddMetadata(kNoteKey, note);
    request.SetContentType("application/octet-stream");
    return {url, send(&Client::CreateMultipartUpload, request, url, "s3:PutObject").GetUploadId()};
  }

  std::string put_part(const OpenUpload& upload, int number, Bytes contents) override {
    auto request = request_for<model::UploadPartRequest>(upload.url);
    request.WithUploadId(upload.id).SetPartNumber(number);
    return send_body(&Client::UploadPart, request, upload.url, contents);
  }

  void complete(const OpenUpload& upload, const std::vector<std::string>& tags) override {
    model::CompletedMultipartUpload parts;
    for (int number = 1; const std::string& tag : tags)
      parts.AddParts(model::CompletedPart().WithETag(tag).WithPartNumber(number++));
    auto request = request_for<model::CompleteMultipartUploadRequest>(upload.url);
    request.WithUploadId(upload.id).SetMultipartUpload(std::move(parts));
    send(&Client::CompleteMultipartUpload, request, upload.url, "s3:PutObject");
  }

  void abort(const OpenUpload& upload) override {
    auto request = request_for<model::AbortMultipartUploadRequest>(upload.url);
    send(&Client::AbortMultipartUpload, request.WithUploadId(upload.id), upload.url,
         "s3:AbortMultipartUpload");
  }

 private:
  template <typename Result, typename Request>
  using Call = Aws::Utils::Outcome<Result, Aws::S3::S3Error> (Client::*)(const Request&) const;

  template <typename Result, typename Request>
  Result send(Call<Result, Request> call, const Request& request, const fs::path& url,
              std::string_view action) {
    const std::shared_ptr<const S3Connection> used = connection(nullptr);
    auto outcome = (*used->client.*call)(request);
    if (outcome.IsSuccess()) return outcome.GetResultWithOwnership();
    const Aws::S3::S3Error& error = outcome.GetError();
    const int status = static_cast<int>(error.GetResponseCode());
    const bool is_unanswered = status < 0 || error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION;
    const auto region = error.GetResponseHeaders().find("x-amz-bucket-region");
    // A store's own message may quote the key's id or the token.
    const StoreReply reply{is_unanswered ? 0 : status,
                           is_unanswered ? error.GetMessage() : error.GetExceptionName(),
                           region == error.GetResponseHeaders().end() ? "" : region->second, used->server,
                           status != 403 || !used->credentials->GetAWSCredentials().IsEmpty()};
    StoreError explained = error_for(reply, url, action);
    if (explained.kind() == StoreError::Kind::kExpired) connection(used.get());
    throw std::move(explained);
  }

  template <typename Result, typename Request>
  std::string send_body(Call<Result, Request> call, Request& request, const fs::path& url, Bytes contents) {
    Aws::Utils::Stream::PreallocatedStreamBuf buffer(
        reinterpret_cast<unsigned char*>(const_cast<std::byte*>(contents.data())), contents.size());
    request.SetBody(contents.empty() ? std::make_shared<Aws::StringStream>()
                                     : std::make_shared<Aws::IOStream>(&buffer));
    request.SetContentLength(std::ssize(contents));
    return send(call, request, url, "s3:PutObject").GetETag();
  }

  /// Replaces it first if it is `spent`.
  std::shared_ptr<const S3Connection> connection(const S3Connection* spent) {
    const std::scoped_lock lock(mutex_);
    if (connection_.get() == spent) connection_ = std::make_shared<const S3Connection>();
    return connection_;
  }

  std::mutex mutex_;
  std::shared_ptr<const S3Connection> connection_;
};

}  // namespace

std::unique_ptr<ObjectStore> connect_to_s3() { return std::make_unique<SdkStore>(); }

}  // namespace deepscale
