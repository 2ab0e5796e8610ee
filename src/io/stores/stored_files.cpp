#include "io/stores/stored_files.hpp"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <pugixml.hpp>

#include "core/cancel.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "io/local/atomic_file.hpp"
#include "io/local/file_source.hpp"
#include "io/stores/stores.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"
#include "wds/io/files.hpp"

namespace wds {
namespace {

class StoredObject {
 public:
  StoredObject(const std::string& url, const IoOptions& io)
      : client_(io, Interruptible::token()), target_(s3_target(StoreUrl(url), io.s3)) {}

  /// Any status but a success and those in `expected` is an error.
  HttpAnswer ask(HttpRequest request, std::initializer_list<long> expected) {
    request.url = target_.url + request.url;
    HttpAnswer answer = fetch(client_, target_, request);
    if (!answer.ok() && std::ranges::count(expected, answer.status) == 0) refuse(target_, answer);
    return answer;
  }

 private:
  HttpClient client_;
  HttpTarget target_;
};

// A conditional PUT fails with 409 or 412 if another writer came between it and the GET.
void update_object(const std::string& url, const IoOptions& io,
                   const std::function<std::string(const std::optional<std::string>&)>& change) {
  constexpr int most_attempts = 200;
  StoredObject object(url, io);
  bool has_conditions = true;
  for (int attempt = 0; attempt < most_attempts; ++attempt) {
    const HttpAnswer old = object.ask({}, {403, 404});
    const std::string content = change(old.ok() ? std::optional(old.body) : std::nullopt);
    HttpRequest put{"", {{"content-type", "application/json"}}, "PUT", content};
    if (has_conditions && old.status == 404) put.headers["if-none-match"] = "*";
    if (has_conditions && old.ok() && !old.header("etag").empty())
      put.headers["if-match"] = old.header("etag");
    if (!has_conditions) {
      object.ask(put, {});
      return;
    }
    const HttpAnswer answer = object.ask(put, {400, 409, 412, 501});
    if (answer.ok()) return;
    has_conditions =
        answer.status == 409 || answer.status == 412;  // A store that knows none answers 400 or 501.
  }
  throw IoError(shown(url) + ": other writers keep changing it; run fewer of them at once");
}

}  // namespace

bool is_stored(const std::string& url, const IoOptions& io) {
  if (const auto path = local_path(url)) return ::access(path->c_str(), F_OK) == 0;
  return StoredObject(url, io).ask({.method = "HEAD"}, {403, 404}).ok();
}

std::optional<std::string> read_stored(const std::string& url, const IoOptions& io) {
  if (const auto path = local_path(url)) {
    if (!is_stored(url, io)) return std::nullopt;
    const auto file = open_file(*path, {});
    std::string content(file->size().value_or(0), '\0');
    content.resize(file->read_fully(std::as_writable_bytes(std::span(content))));
    return content;
  }
  HttpAnswer answer = StoredObject(url, io).ask({}, {403, 404});
  return answer.ok() ? std::optional(std::move(answer.body)) : std::nullopt;
}

std::vector<std::string> list_stored(const std::string& prefix, const IoOptions& io) try {
  const auto path = local_path(prefix);
  if (!path) {
    HttpClient client(io, Interruptible::token());
    return list_objects(client, prefix, false);
  }
  std::vector<std::string> files;
  const std::filesystem::path start = std::filesystem::absolute(*path);
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(start.parent_path(), no_folder)) {
    if (entry.path().native().starts_with(start.native())) files.push_back(entry.path());
  }
  return files;
} catch (const IoError&) {  // Keys that may only write cannot list.
  return {};
}

void remove_stored(const std::string& url, const IoOptions& io) {
  const auto path = local_path(url);
  if (!path) {
    StoredObject(url, io).ask({.method = "DELETE"}, {404});
  } else if (::unlink(path->c_str()) != 0 && errno != ENOENT) {
    throw_system_error(printable(*path) + ": cannot remove", errno, "check the folder's permissions");
  }
}

void update_stored(const std::string& url, const IoOptions& io,
                   const std::function<std::string(const std::optional<std::string>&)>& change) {
  const auto path = local_path(url);
  if (!path) return update_object(url, io, change);
  const std::filesystem::path folder = std::filesystem::absolute(*path).parent_path();
  std::error_code reported_by_the_write;
  std::filesystem::create_directories(folder, reported_by_the_write);
  const Descriptor lock = lock_exclusively(folder);
  write_atomically(*path, change(read_stored(url, io)));
}

void abort_uploads(const std::string& prefix, const IoOptions& io,
                   const std::function<bool(const std::string&)>& is_own) try {
  const StoreUrl place(prefix);
  const HttpAnswer listing =
      StoredObject(place.root, io).ask({cat("?prefix=", escaped(place.listable_prefix()), "&uploads=")}, {});
  pugi::xml_document document;
  document.load_string(listing.body.c_str());
  for (const pugi::xml_node upload : document.document_element().children("Upload")) {
    if (const std::string url = place.root + upload.child_value("Key"); is_own(url))
      StoredObject(url, io).ask({"?uploadId=" + escaped(upload.child_value("UploadId")), {}, "DELETE"},
                                {404});
  }
} catch (const IoError& error) {
  warn(cat("the parts of an unfinished upload may stay in the bucket: ", error.what()));
}

}  // namespace wds
