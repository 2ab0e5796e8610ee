#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "io/local/descriptor.hpp"
#include "support/system.hpp"

/// Web servers on loopback.
namespace test {

struct Request {
  std::string method;
  std::string target;
  std::map<std::string, std::string> headers;  ///< By their names in lower case.
  std::string body;

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

/// What a scripted server does with one request.
struct Reply {
  enum class Then { keep_alive, close, reset, stall };
  std::string bytes;
  Then then = Then::keep_alive;

  /// The same reply, broken off after `body_bytes` of its body.
  Reply cut(std::size_t body_bytes, Then how = Then::close) const;
};

Reply reply(int status, const std::string& body = "", const std::string& headers = "");

/// As a proper server answers, with an ETag and ranges.
Reply file_reply(const Request& request, const std::string& content);

/// A server whose every answer comes from a script, which is called for one request at a time.
class Server {
 public:
  using Script = std::function<Reply(const Request&)>;
  explicit Server(Script script);
  /// Serves a folder.
  explicit Server(const TempFolder& folder);
  ~Server();

  std::string url(const std::string& path = "") const;
  std::vector<Request> requests();
  std::size_t connections() const { return connections_; }

 private:
  struct Client {
    std::atomic<bool> done = false;
    std::jthread thread;
  };
  bool readable(int socket) const;
  void serve(const wds::Descriptor& socket);

  Script script_;
  wds::Descriptor listener_;
  wds::Descriptor closing_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::atomic<std::size_t> connections_ = 0;
  std::jthread acceptor_;
};

/// An HTTPS proxy that leads every tunnel to one port on loopback, whatever host is asked for.
class Tunnel {
 public:
  explicit Tunnel(int target_port);
  ~Tunnel();

  std::string url() const;

 private:
  void relay(const wds::Descriptor& client, int target_port) const;

  wds::Descriptor listener_;
  wds::Descriptor closing_;
  int port_ = 0;
  std::jthread acceptor_;
};

/// A port that nothing listens on at the moment.
int free_port();

bool accepts_connections(int port);

/// A real nginx that serves a folder, over HTTP and, with a certificate of its own, over HTTPS.
class Nginx {
 public:
  explicit Nginx(const TempFolder& root, const std::string& directives = "");

  std::string url(const std::string& path) const;
  std::string tls_url(const std::string& path) const;
  int tls_port() const { return tls_port_; }
  std::string certificate() const { return home_ / "cert.pem"; }

  /// One line for each finished request: the connection's number, the target, the status and the bytes sent.
  std::string log() const { return read_file(home_ / "access.log"); }

 private:
  TempFolder home_;
  int port_ = free_port();
  int tls_port_ = free_port();
  std::optional<Process> process_;
};

}  // namespace test
