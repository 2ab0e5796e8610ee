// The Hugging Face Hub: hf://datasets/OWNER/NAME[@REVISION]/PATH and hf://buckets/OWNER/NAME/PATH.

#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "io/local/expanded_path.hpp"
#include "io/stores/stores.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

struct HubUrl {
  explicit HubUrl(const std::string& url) {
    const std::vector<std::string_view> parts = split(url, '/');  // "hf:", "", "datasets", owner, name, ...
    if (parts.size() < 6 || (parts[2] != "datasets" && parts[2] != "buckets") || parts[3].empty() ||
        parts[4].empty()) {
      throw UsageError(
          shown(url) +
          ": not a file of a dataset or a bucket; write hf://datasets/OWNER/NAME/PATH, perhaps with "
          "NAME@REVISION, or hf://buckets/OWNER/NAME/PATH");
    }
    is_bucket = parts[2] == "buckets";
    const std::size_t at = parts[4].find('@');
    if (is_bucket && at != std::string_view::npos)
      throw UsageError(shown(url) + ": a bucket has no revisions; write hf://buckets/OWNER/NAME/PATH");
    repository = cat(parts[2], "/", escaped(parts[3]), "/", escaped(parts[4].substr(0, at)));
    std::string given = at == std::string_view::npos ? "main" : std::string(parts[4].substr(at + 1));
    std::size_t first = 5;
    if (given == "refs" && parts.size() > 7 && (parts[5] == "pr" || parts[5] == "convert")) {
      given = cat(given, "/", parts[5], "/", parts[6]);
      first = 7;
    }
    if (!is_bucket) revision = "/" + escaped(unescaped(given));
    path = url.substr(static_cast<std::size_t>(parts[first].data() - url.data()));
    root = url.substr(0, url.size() - path.size());
  }

  bool is_bucket = false;
  std::string root;
  std::string repository;  ///< Such as "datasets/owner/name".
  std::string revision;    ///< With a slash before it. A bucket has none.
  std::string path;
};

std::string hub_endpoint(const TokenServiceOptions& options) {
  return endpoint_of(options.endpoint, {"HF_ENDPOINT"}, "https://huggingface.co");
}

std::string standard_token() {
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const auto token = environment(variable)) return *token;
  }
  const std::string home =
      environment("HF_HOME").value_or(environment("XDG_CACHE_HOME").value_or("~/.cache") + "/huggingface");
  return read_settings(expanded_path(environment("HF_TOKEN_PATH").value_or(home + "/token")));
}

/// The URL in `<URL>; rel="next"`, or nothing.
std::string next_page_in(const std::string& links) {
  const std::size_t relation = links.find("rel=\"next\"");
  const std::size_t open = links.rfind('<', relation);
  if (relation == std::string::npos || open == std::string::npos) return {};
  return links.substr(open + 1, links.find('>', open) - open - 1);
}

}  // namespace

HttpTarget hub_target(const std::string& url, const TokenServiceOptions& options) {
  const HubUrl parts(url);
  return {shown(url),
          cat(hub_endpoint(options), "/", parts.repository, "/resolve", parts.revision, "/",
              escaped_path(parts.path)),
          [](HttpRequest& request, const IoOptions& io, const std::stop_token&) {
            add_bearer_token(request, io.hf.token ? io.hf.token() : standard_token());
          },
          "check the name, set HF_TOKEN, and for a gated dataset accept its terms"};
}

std::vector<std::string> list_hub(HttpClient& client, const std::string& prefix, bool recursive) {
  const HubUrl parts(prefix);
  const HttpTarget target = hub_target(prefix, client.options().hf);
  const std::size_t slash = parts.path.rfind('/');
  const std::string folder = slash == std::string::npos ? "" : "/" + escaped(parts.path.substr(0, slash));
  const char* shallow = parts.is_bucket ? "?recursive=false" : "";  // The Hub's own client says so too.
  std::string page = cat(hub_endpoint(client.options().hf), "/api/", parts.repository, "/tree",
                         parts.revision, folder, recursive ? "?recursive=true" : shallow);
  std::vector<std::string> urls;
  for (std::set<std::string> seen; !page.empty();) {
    if (!seen.insert(page).second)
      throw IoError(target.name + ": the listing's pages go round in a circle; check the server");
    const HttpAnswer answer = fetch(client, target, {page});
    if (!answer.ok()) refuse(target, answer);
    try {
      for (const nlohmann::json& entry : nlohmann::json::parse(answer.body)) {
        if (entry.at("type") == "file") urls.push_back(parts.root + entry.at("path").get<std::string>());
      }
    } catch (const nlohmann::json::exception&) {
      throw IoError(target.name + ": the answer is not a listing of files; check HF_ENDPOINT");
    }
    page = next_page_in(answer.header("link"));
  }
  return urls;
}

}  // namespace wds
