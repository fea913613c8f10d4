#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "lib/kube/config.h"
#include "lib/storage/file.h"

namespace deepscale::kube {

/// A socket that listens on a free port of 127.0.0.1.
struct Listener {
  Listener();
  Descriptor socket;
  int port = 0;
};

/// The bytes that answer one request, and what then becomes of the connection.
struct Reply {
  enum class Then { kStayOpen, kClose };
  std::string bytes;
  Then then = Then::kStayOpen;
};

Reply answer(int code, const std::string& body, const std::string& header = "");
Reply status_answer(int code, const std::string& reason);
Reply hang_up();
Reply silence();

/// A 200 whose body never ends, and one whose body does.
Reply open_stream(const std::vector<std::string>& chunks);
Reply whole_stream(const std::vector<std::string>& chunks);

struct SeenRequest {
  std::string line;  ///< "GET /path?query"
  std::string head;
  std::string body;
  size_t connection;

  std::string header(const std::string& name) const;
};

/// Gives the replies in order, then stays silent. It works on bare sockets, because it must break HTTP in
/// ways that a library would not, and because httplib's server makes the whole process ignore SIGPIPE.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::deque<Reply> script);
  ~ScriptedServer();

  Config config() const;
  std::vector<SeenRequest> requests() const;

  /// The request with this index, once it has come.
  SeenRequest await_request(size_t index) const;

 private:
  void accept_connections();
  void serve(int socket, size_t connection);
  Reply reply_to(SeenRequest request);

  Listener listener_;
  mutable std::mutex mutex_;
  std::deque<Reply> script_;
  std::vector<SeenRequest> requests_;
  std::vector<Descriptor> connections_;
  std::vector<std::jthread> servers_;
  std::jthread acceptor_;
};

}  // namespace deepscale::kube
