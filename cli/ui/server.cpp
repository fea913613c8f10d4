// `deepscale ui`: the page's files, and the JSON that it asks for.

#include <httplib.h>

#include "cli/remote/terminal.h"
#include "cli/ui/assets.h"
#include "cli/ui/guard.h"
#include "cli/ui/source.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/printable.h"
#include "lib/base/text.h"

namespace deepscale::jobs {
namespace {

using httplib::Request;
using httplib::Response;

constexpr const char* kLoopback = "127.0.0.1";
constexpr int kUsualPort = 8480;
constexpr int64_t kMostPoints = 4000;
constexpr int64_t kMostLines = 5000;

constexpr const char* kPolicyHeader = "Content-Security-Policy";
constexpr const char* kPagePolicy =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
// topoviz's page has its script inside, so it is kept apart from ours.
constexpr const char* kTopologyPolicy = "sandbox allow-scripts; frame-ancestors 'self'";

int listen_on(httplib::Server& server, std::optional<int> wanted) {
  // httplib would let a second program share the port.
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  const int first_choice = wanted.value_or(kUsualPort);
  if (first_choice > 0 && server.bind_to_port(kLoopback, first_choice)) return first_choice;
  server.stop();  // which lets it try again
  const int port = wanted > 0 ? -1 : server.bind_to_any_port(kLoopback);
  if (port <= 0)
    throw InputError(
        formatted("port {} is taken, or not yours to take. Choose another with --port", first_choice));
  return port;
}

std::optional<unsigned> user_of(const Request& request) {
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    if (!fs::exists(table)) continue;
    if (const auto user = owner_of_connection(read_file(table), request.remote_port, request.local_port))
      return user;
  }
  return std::nullopt;
}

void add_guard(httplib::Server& server, int port) {
  server.set_default_headers({{"X-Content-Type-Options", "nosniff"},
                              {"Cache-Control", "no-store"},
                              {"Referrer-Policy", "same-origin"}});
  server.set_pre_routing_handler([port](const Request& request, Response& response) {
    const Caller caller{request.get_header_value("Host"), request.get_header_value("Origin"),
                        request.get_header_value("Sec-Fetch-Site"), request.path == "/",
                        request.remote_addr == kLoopback ? user_of(request) : std::nullopt};
    const std::string refusal = refusal_of(caller, port, geteuid());
    if (refusal.empty()) return httplib::Server::HandlerResponse::Unhandled;
    response.status = httplib::Forbidden_403;
    response.set_content(refusal + "\n", "text/plain");
    return httplib::Server::HandlerResponse::Handled;
  });
}

JobName job_name_in(const Request& request) {
  return {request.get_param_value("namespace"), request.get_param_value("name")};
}

int64_t whole_number_in(const Request& request, const char* name, int64_t fallback) {
  if (!request.has_param(name)) return fallback;
  const auto number = parse_number<int64_t>(request.get_param_value(name));
  if (!number) throw InputError(formatted("{} must be a whole number", name));
  return *number;
}

Json curves_answer(Source& source, const Request& request) {
  return source.curves(
      job_name_in(request),
      {{"points", std::clamp<int64_t>(whole_number_in(request, "points", 1000), 1, kMostPoints)},
       {"first", whole_number_in(request, "first", 0)},
       {"last", whole_number_in(request, "last", INT64_MAX)}});
}

Json logs_answer(Source& source, const Request& request) {
  volume::LogQuery query = volume::parse_log_query(Json::parse(request.body));
  query.last_lines = std::min(query.last_lines.value_or(kMostLines), kMostLines);
  Json page = source.logs(job_name_in(request), query);
  for (Json& line : page["lines"]) line["text"] = plain(text_at(line, "text"));
  return page;
}

httplib::Server::Handler as_json(std::function<Json(const Request&)> answer) {
  return [answer = std::move(answer)](const Request& request, Response& response) {
    Json body;
    try {
      body = answer(request);
    } catch (const std::exception& error) {
      response.status = dynamic_cast<const InputError*>(&error) != nullptr ? httplib::BadRequest_400
                                                                           : httplib::BadGateway_502;
      body = {{"error", error.what()}};
    }
    response.set_content(to_text(body), "application/json");
  };
}

void add_routes(httplib::Server& server, Source& source) {
  for (const Asset& asset : assets()) {
    server.Get(asset.path, [&asset](const Request&, Response& response) {
      response.set_header(kPolicyHeader, kPagePolicy);
      response.set_content(asset.text, asset.type);
    });
  }
  server.Get("/api/overview", as_json([&](const Request&) { return source.overview(); }));
  server.Get("/api/job", as_json([&](const Request& request) { return source.job(job_name_in(request)); }));
  server.Get("/api/curves", as_json([&](const Request& request) { return curves_answer(source, request); }));
  server.Get("/api/checkpoints",
             as_json([&](const Request& request) { return source.checkpoints(job_name_in(request)); }));
  server.Get("/api/events",
             as_json([&](const Request& request) { return source.events(job_name_in(request)); }));
  server.Post("/api/logs", as_json([&](const Request& request) { return logs_answer(source, request); }));
  server.Get("/topology", [&](const Request& request, Response& response) {
    std::string page;
    try {
      page = source.topology(job_name_in(request));
    } catch (const std::exception& error) {
      page = "<!doctype html><p style='font: 14px system-ui; margin: 24px'>" + xml_text(error.what());
    }
    response.set_header(kPolicyHeader, kTopologyPolicy);
    response.set_content(page, "text/html; charset=utf-8");
  });
}

}  // namespace

int ui(const ClusterFlags& where, const UiFlags& flags) {
  if (flags.folder && (!where.ns.empty() || where.all_namespaces || where.context || where.kubeconfig))
    throw InputError(
        "a folder is shown in place of a cluster. Leave out the folder, or the flags that choose a cluster");
  const std::unique_ptr<Source> source = flags.folder ? folder_source(*flags.folder) : cluster_source(where);
  httplib::Server server;
  server.set_payload_max_length(8 << 20);
  server.set_keep_alive_timeout(1);  // an idle connection holds a thread
  const int port = listen_on(server, flags.port);
  add_guard(server, port);
  add_routes(server, *source);
  const std::string address = formatted("http://{}:{}/", kLoopback, port);
  print(where.wants_json() ? json_text({{"url", address}}, -1)
                           : formatted("Open {} (Ctrl-C ends it)\n", address));

  const std::jthread janitor([&] {
    server.wait_until_ready();
    try {
      for (; server.is_running(); source->tidy()) source->interrupt().sleep(Seconds(5));
    } catch (const Interrupted&) {
      server.stop();
    }
  });
  if (!server.listen_after_bind()) throw std::runtime_error("cannot take connections on " + address);
  return 0;
}

}  // namespace deepscale::jobs
