#include "lib/volume/message.h"

#include <poll.h>
#include <unistd.h>

#include <charconv>

#include "lib/base/format.h"

namespace deepscale::volume {
namespace {

// A frame is this mark, the sizes of the head and of the data in eight hexadecimal digits each, the head in
// CBOR, and the data.
constexpr std::string_view kMark = "DSV1";
constexpr size_t kSizeDigits = 8;
constexpr size_t kLargestPart = size_t{1} << 30;

template <typename Move>
void move_all(pollfd wanted, size_t size, std::chrono::milliseconds patience, const Move& move) {
  for (size_t done = 0; done < size;) {
    const int ready = poll(&wanted, 1, static_cast<int>(patience.count()));
    if (ready == 0) throw Disconnected(formatted("no answer for {} s", patience.count() / 1000));
    const ssize_t count = ready < 0 ? -1 : move(done);
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count <= 0) throw Disconnected("the connection was closed");
    done += count;
  }
}

std::string receive_bytes(int descriptor, size_t size, std::chrono::milliseconds patience) {
  std::string bytes(size, '\0');
  move_all({descriptor, POLLIN, 0}, size, patience,
           [&](size_t done) { return read(descriptor, bytes.data() + done, size - done); });
  return bytes;
}

[[noreturn]] void fail_as_garbled() {
  throw Disconnected("the other end is not this release of DeepScale. Use the same on both");
}

size_t parse_size(std::string_view digits) {
  size_t size = SIZE_MAX;
  std::from_chars(digits.begin(), digits.end(), size, 16);
  if (size > kLargestPart) fail_as_garbled();
  return size;
}

}  // namespace

void send_message(int descriptor, const Message& message, std::chrono::milliseconds patience) {
  std::string head;
  Json::to_cbor(message.head, head);
  head.insert(0, formatted("{}{:08x}{:08x}", kMark, head.size(), message.data.size()));
  for (const std::string_view bytes : {std::string_view(head), std::string_view(message.data)}) {
    move_all({descriptor, POLLOUT, 0}, bytes.size(), patience,
             [&](size_t done) { return write(descriptor, bytes.data() + done, bytes.size() - done); });
  }
}

Message receive_message(int descriptor, std::chrono::milliseconds patience) {
  const std::string start = receive_bytes(descriptor, kMark.size() + 2 * kSizeDigits, patience);
  if (!start.starts_with(kMark)) fail_as_garbled();
  const size_t head_size = parse_size(start.substr(kMark.size(), kSizeDigits));
  const size_t data_size = parse_size(start.substr(kMark.size() + kSizeDigits));
  Json head =
      Json::from_cbor(receive_bytes(descriptor, head_size, patience), true, /*allow_exceptions=*/false);
  if (!head.is_object()) fail_as_garbled();
  return {std::move(head), receive_bytes(descriptor, data_size, patience)};
}

}  // namespace deepscale::volume
