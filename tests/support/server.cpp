#include "support/server.hpp"

#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "core/text.hpp"

namespace test {
namespace {

using wds::cat;

sockaddr_in loopback(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

wds::Descriptor bound_socket(int& port) {
  wds::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  if (::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0)
    throw std::runtime_error("cannot bind to loopback");
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  port = ntohs(address.sin_port);
  return socket;
}

Request parse_request(std::string_view head) {
  const auto lines = wds::split(head, '\n');
  const auto first = wds::split(lines[0], ' ');
  Request request{std::string(first.at(0)), std::string(first.at(1)), {}, ""};
  for (std::size_t i = 1; i < lines.size(); ++i) {
    const std::size_t colon = lines[i].find(':');
    request.headers[wds::lower_case(lines[i].substr(0, colon))] = wds::trim(lines[i].substr(colon + 1));
  }
  return request;
}

}  // namespace

Reply Reply::cut(std::size_t body_bytes, Then how) const {
  return {bytes.substr(0, bytes.find("\r\n\r\n") + 4 + body_bytes), how};
}

Reply reply(int status, const std::string& body, const std::string& headers) {
  return {
      cat("HTTP/1.1 ", status, " Status\r\nContent-Length: ", body.size(), "\r\n", headers, "\r\n", body)};
}

Reply file_reply(const Request& request, const std::string& content) {
  const std::string etag = cat("\"", wds::hex(wds::hash_of(content)), "\"");
  const std::string headers = cat("ETag: ", etag, "\r\n");
  if (request.header("if-none-match") == etag) return reply(304, "", headers);
  const std::string range = request.header("range");
  if (range.empty() || (request.headers.contains("if-range") && request.header("if-range") != etag))
    return reply(200, content, headers);
  const auto ends = wds::split(std::string_view(range).substr(6), '-');
  const std::size_t first = wds::parse_number<std::size_t>(ends[0]).value();
  if (first >= content.size()) return reply(416, "", cat("Content-Range: bytes */", content.size(), "\r\n"));
  const std::size_t last =
      std::min(wds::parse_number<std::size_t>(ends[1]).value_or(SIZE_MAX), content.size() - 1);
  return reply(206, content.substr(first, last + 1 - first),
               cat(headers, "Content-Range: bytes ", first, "-", last, "/", content.size(), "\r\n"));
}

Server::Server(Script script) : script_(std::move(script)), closing_(::eventfd(0, EFD_CLOEXEC)) {
  listener_ = bound_socket(port_);
  ::listen(listener_.get(), 128);
  acceptor_ = std::jthread([this] {
    std::list<Client> clients;
    while (readable(listener_.get())) {
      clients.remove_if([](const Client& client) { return client.done.load(); });
      Client& client = clients.emplace_back();
      ++connections_;
      client.thread =
          std::jthread([this, &client, socket = ::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)] {
            serve(wds::Descriptor(socket));
            client.done = true;
          });
    }
  });
}

Server::Server(const TempFolder& folder)
    : Server([&folder](const Request& request) {
        const std::string path = folder.path() + request.target.substr(0, request.target.find('?'));
        return std::filesystem::is_regular_file(path) ? file_reply(request, read_file(path)) : reply(404);
      }) {}

Server::~Server() { ::eventfd_write(closing_.get(), 1); }

bool Server::readable(int socket) const {
  std::array<pollfd, 2> watched{{{socket, POLLIN, 0}, {closing_.get(), POLLIN, 0}}};
  while (::poll(watched.data(), watched.size(), -1) < 0) {
  }
  return watched[1].revents == 0;
}

void Server::serve(const wds::Descriptor& socket) {
  std::string received;
  const auto receive = [&] {
    std::array<char, 16384> block{};
    const ssize_t got = readable(socket.get()) ? ::recv(socket.get(), block.data(), block.size(), 0) : 0;
    received.append(block.data(), static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    return got > 0;
  };
  for (Reply answer; answer.then == Reply::Then::keep_alive;) {
    while (received.find("\r\n\r\n") == std::string::npos) {
      if (!receive()) return;
    }
    const std::size_t body = received.find("\r\n\r\n") + 4;
    Request request = parse_request(received.substr(0, body - 4));
    const std::size_t size = wds::parse_number<std::size_t>(request.header("content-length")).value_or(0);
    while (received.size() < body + size) {
      if (!receive()) return;
    }
    request.body = received.substr(body, size);
    received.erase(0, body + size);
    {
      const std::scoped_lock lock(mutex_);
      answer = script_(requests_.emplace_back(request));
    }
    if (request.method == "HEAD") answer = answer.cut(0, answer.then);
    if (::send(socket.get(), answer.bytes.data(), answer.bytes.size(), MSG_NOSIGNAL) < 0) return;
    if (answer.then == Reply::Then::stall) readable(socket.get());
    const linger abruptly{1, 0};
    if (answer.then == Reply::Then::reset)
      ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &abruptly, sizeof abruptly);
  }
}

std::string Server::url(const std::string& path) const {
  return cat("http://127.0.0.1:", port_, path.empty() ? "" : "/", path);
}

std::vector<Request> Server::requests() {
  const std::scoped_lock lock(mutex_);
  return requests_;
}

Tunnel::Tunnel(int target_port) : closing_(::eventfd(0, EFD_CLOEXEC)) {
  listener_ = bound_socket(port_);
  ::listen(listener_.get(), 16);
  acceptor_ = std::jthread([this, target_port] {
    std::list<std::jthread> clients;
    std::array<pollfd, 2> watched{{{listener_.get(), POLLIN, 0}, {closing_.get(), POLLIN, 0}}};
    while (::poll(watched.data(), watched.size(), -1) < 0 || watched[1].revents == 0) {
      if (watched[0].revents == 0) continue;
      clients.emplace_back(
          [this, target_port, socket = ::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)] {
            relay(wds::Descriptor(socket), target_port);
          });
    }
  });
}

Tunnel::~Tunnel() { ::eventfd_write(closing_.get(), 1); }

std::string Tunnel::url() const { return cat("http://127.0.0.1:", port_); }

void Tunnel::relay(const wds::Descriptor& client, int target_port) const {
  std::array<char, 16384> block{};
  for (std::string head; !head.ends_with("\r\n\r\n"); head += block[0]) {
    if (::recv(client.get(), block.data(), 1, 0) <= 0) return;
  }
  const wds::Descriptor target(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = loopback(target_port);
  if (::connect(target.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return;
  const std::string_view established = "HTTP/1.1 200 OK\r\n\r\n";
  ::send(client.get(), established.data(), established.size(), MSG_NOSIGNAL);
  std::array<pollfd, 3> ends{
      {{client.get(), POLLIN, 0}, {target.get(), POLLIN, 0}, {closing_.get(), POLLIN, 0}}};
  while (::poll(ends.data(), ends.size(), -1) > 0 && ends[2].revents == 0) {
    const std::size_t from = ends[0].revents != 0 ? 0 : 1;
    const ssize_t got = ::recv(ends[from].fd, block.data(), block.size(), 0);
    if (got <= 0 ||
        ::send(ends[1 - from].fd, block.data(), static_cast<std::size_t>(got), MSG_NOSIGNAL) != got)
      return;
  }
}

int free_port() {
  int port = 0;
  bound_socket(port);
  return port;
}

bool accepts_connections(int port) {
  const wds::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = loopback(port);
  return ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

Nginx::Nginx(const TempFolder& root, const std::string& directives) {
  shell(home_,
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out "
        "cert.pem "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:localhost");
  home_.write("nginx.conf", cat("daemon off; master_process off; pid nginx.pid; events {}\n"
                                "http { log_format short '$connection $request_uri $status "
                                "$body_bytes_sent'; access_log access.log short;\n"
                                "client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; "
                                "uwsgi_temp_path .; scgi_temp_path .;\n"
                                "server { listen 127.0.0.1:",
                                port_, "; listen 127.0.0.1:", tls_port_,
                                " ssl;\n"
                                "ssl_certificate cert.pem; ssl_certificate_key key.pem; root ",
                                root.path(), "; ", directives, " } }"));
  process_.emplace(std::vector<std::string>{"nginx", "-p", home_.path(), "-c", "nginx.conf", "-e", "stderr"},
                   Variables{{"PATH", wds::environment("PATH").value_or("") + ":/usr/sbin"}});
  if (!eventually([&] { return accepts_connections(tls_port_); })) {
    process_->signal(SIGKILL);
    throw std::runtime_error("nginx did not start: " + process_->wait().err);
  }
}

std::string Nginx::url(const std::string& path) const { return cat("http://127.0.0.1:", port_, "/", path); }

std::string Nginx::tls_url(const std::string& path) const {
  return cat("https://127.0.0.1:", tls_port_, "/", path);
}

}  // namespace test
