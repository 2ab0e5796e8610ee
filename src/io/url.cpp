#include "io/url.hpp"

#include <curl/curl.h>

#include <memory>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr auto npos = std::string_view::npos;

/// A URL as libcurl parses it.
class ParsedUrl {
 public:
  explicit ParsedUrl(const std::string& url)
      : status_(curl_url_set(handle_.get(), CURLUPART_URL, url.c_str(),
                             CURLU_NON_SUPPORT_SCHEME | CURLU_ALLOW_SPACE)) {}

  CURLUcode status() const { return status_; }

  std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    curl_url_get(handle_.get(), part, &text, flags);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text == nullptr ? "" : text;
  }

  void set(CURLUPart part, const char* text, unsigned flags = 0) {
    curl_url_set(handle_.get(), part, text, flags);
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle_{curl_url(), curl_url_cleanup};
  CURLUcode status_;
};

ParsedUrl parse_url(const std::string& url) {
  ParsedUrl parsed(url);
  if (parsed.status() != CURLUE_OK) {
    throw UsageError(
        cat(shown(url), ": not a valid URL: ", curl_url_strerror(parsed.status()), "; correct it"));
  }
  return parsed;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace

std::string scheme_of(std::string_view url) {
  const std::size_t colon = url.find(':');
  if (colon == npos) return {};
  std::string scheme = lower_case(url.substr(0, colon));
  if (scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != npos) return {};
  return scheme == "file" || scheme == "pipe" || url.substr(colon).starts_with("://") ? scheme : "";
}

std::optional<std::string> local_path(const std::string& url) {
  const std::string scheme = scheme_of(url);
  if (scheme.empty()) return url;
  if (scheme != "file") return std::nullopt;
  // Python's package accepts the relative "file:a.tar", which is no URL to libcurl.
  const std::string rest = url.substr(scheme.size() + 1);
  const bool relative = !rest.starts_with('/');
  return parse_url(relative ? "file:///" + rest : url)
      .get(CURLUPART_PATH, CURLU_URLDECODE)
      .substr(relative ? 1 : 0);
}

// By position rather than by parsing, so that a malformed URL gives nothing away either.
std::string redacted(const std::string& url) {
  const std::size_t slashes = url.find("://");
  if (slashes == npos || scheme_of(url) == "file" || scheme_of(url).empty()) return url;
  std::string plain = url.substr(0, url.find('?'));
  const std::size_t host = slashes + 3;
  const std::size_t path = ParsedUrl(url).status() == CURLUE_OK ? plain.find('/', host) : npos;
  if (const std::size_t at = plain.rfind('@', path); at != npos && at >= host)
    plain.erase(host, at + 1 - host);
  return plain;
}

std::string shown(const std::string& url) { return printable(redacted(url)); }

std::string file_name(const std::string& url) {
  std::string path = local_path(url).value_or(url.substr(0, url.find_first_of("?#")));
  if (!local_path(url) && path.find('%') != npos) path = parse_url(url).get(CURLUPART_PATH, CURLU_URLDECODE);
  return path.substr(path.rfind('/') + 1);
}

bool has_siblings(const std::string& url) { return url != "-" && scheme_of(url) != "pipe"; }

std::string sibling(const std::string& url, const std::string& name) {
  if (const auto path = local_path(url)) return folder_of(*path) + name;
  ParsedUrl parsed = parse_url(url);
  const std::string path = folder_of(parsed.get(CURLUPART_PATH, CURLU_URLDECODE)) + name;
  parsed.set(CURLUPART_PATH, path.c_str(), CURLU_URLENCODE);
  return parsed.get(CURLUPART_URL);
}

std::string resolve_url(const std::string& base, const std::string& reference) {
  if (!scheme_of(reference).empty()) return reference;
  if (const auto path = local_path(base))
    return reference.starts_with('/') ? reference : folder_of(*path) + reference;
  // Indexes hold many plain names, and parsing the base for each would dominate their loading.
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
  if (base.find_first_of("?#") == npos && reference.find_first_not_of(plain) == npos)
    return folder_of(base) + reference;
  if (!reference.starts_with('/')) return sibling(base, reference);
  ParsedUrl parsed = parse_url(base);
  parsed.set(CURLUPART_PATH, reference.c_str(), CURLU_URLENCODE);
  return parsed.get(CURLUPART_URL);
}

}  // namespace wds
