#include "lib/kube/websocket.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <random>

#include "lib/kube/api_error.h"
#include "lib/kube/base64.h"

namespace deepscale::kube {
namespace {

enum class Opcode { kContinuation = 0, kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };
enum class Channel { kInput, kOutput, kErrors, kStatus };

constexpr size_t kLargestFrame = size_t{16} << 20;
constexpr size_t kInputFrame = 65535;  // so that two bytes hold the length
constexpr size_t kErrorsKept = 2000;

struct Frame {
  Opcode opcode;
  bool is_last;
  std::string payload;
};

std::string random_bytes(size_t count) {
  thread_local std::mt19937 random(std::random_device{}());
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

[[noreturn]] void fail_as_broken() { throw ApiError(0, "", "the connection to the pod broke"); }

void write_frame(Wire& wire, Opcode opcode, std::string_view payload) {
  const size_t size = payload.size();
  std::string frame = {static_cast<char>(0x80 | static_cast<int>(opcode)),
                       static_cast<char>(0x80 | std::min<size_t>(size, 126))};
  if (size >= 126) frame += {static_cast<char>(size >> 8), static_cast<char>(size)};
  const std::string mask = random_bytes(4);
  frame += mask;
  frame += payload;
  char* masked = frame.data() + frame.size() - size;
  for (size_t i = 0; i < size; ++i) masked[i] = static_cast<char>(masked[i] ^ mask[i % 4]);
  if (!wire.write(frame)) fail_as_broken();
}

uint64_t read_number(Wire& wire, size_t size) {
  std::array<char, 8> bytes{};
  if (!wire.read(bytes.data(), size)) fail_as_broken();
  uint64_t number = 0;
  for (size_t i = 0; i < size; ++i) number = number << 8 | static_cast<unsigned char>(bytes[i]);
  return number;
}

Frame read_frame(Wire& wire) {
  const uint64_t head = read_number(wire, 2);
  uint64_t size = head & 0x7F;
  if (size >= 126) size = read_number(wire, size == 126 ? 2 : 8);
  const bool is_masked = (head & 0x80) != 0;
  if (is_masked || size > kLargestFrame) throw ApiError::malformed("a WebSocket frame", "");
  Frame frame{static_cast<Opcode>(head >> 8 & 0x0F), (head & 0x8000) != 0, std::string(size, '\0')};
  if (!wire.read(frame.payload.data(), size)) fail_as_broken();
  return frame;
}

/// The next message with data; an empty one if there was only housekeeping.
std::string read_message(Wire& wire) {
  std::string message;
  for (bool is_begun = false;;) {
    const Frame frame = read_frame(wire);
    if (frame.opcode == Opcode::kClose) fail_as_broken();
    if (frame.opcode == Opcode::kPing) write_frame(wire, Opcode::kPong, frame.payload.substr(0, 125));
    if (frame.opcode == Opcode::kPing || frame.opcode == Opcode::kPong) {
      if (is_begun) continue;
      return message;
    }
    is_begun = true;
    message += frame.payload;
    if (message.size() > kLargestFrame) throw ApiError::malformed("a WebSocket message", "");
    if (frame.is_last) return message;
  }
}

bool pass_on(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return true;
}

void check_outcome(std::string_view status_text, std::string errors) {
  const Json status = Json::parse(status_text, nullptr, /*allow_exceptions=*/false);
  if (text_at(status, "status") == "Success") return;
  errors.erase(errors.find_last_not_of('\n') + 1);
  throw ApiError(500, text_at(status, "reason"),
                 errors.empty() ? text_at(status, "message", "the command failed") : errors);
}

}  // namespace

std::string websocket_key() { return to_base64(random_bytes(16)); }

void relay_command(Wire& wire, int ends) {
  std::string errors;
  std::string input(kInputFrame, static_cast<char>(Channel::kInput));
  while (true) {
    std::array<pollfd, 2> ready = {{{wire.socket(), POLLIN, 0}, {ends, POLLIN, 0}}};
    if (!wire.has_buffered() && poll(ready.data(), ready.size(), -1) < 0) continue;
    if (wire.has_buffered() || ready[0].revents != 0) {
      const std::string message = read_message(wire);
      if (message.size() < 2) continue;
      const auto channel = static_cast<Channel>(message[0]);
      const std::string_view content = std::string_view(message).substr(1);
      if (channel == Channel::kOutput && !pass_on(ends, content)) return;
      if (channel == Channel::kErrors && errors.size() < kErrorsKept)
        errors += content.substr(0, kErrorsKept);
      if (channel == Channel::kStatus) return check_outcome(content, errors);
    } else {
      const ssize_t count = recv(ends, input.data() + 1, input.size() - 1, 0);
      if (count <= 0) return;
      write_frame(wire, Opcode::kBinary, std::string_view(input).substr(0, count + 1));
    }
  }
}

}  // namespace deepscale::kube
