#include "io/local/rewrite.hpp"

#include <regex>

#include "core/text.hpp"
#include "io/local/pipe.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

std::string apply_rule(std::string_view rule, const std::string& url) {
  const std::size_t equals = rule.find('=');
  if (equals == std::string_view::npos)
    throw UsageError("a rule in GOPEN_REWRITE has no '='; write REGEX=REPLACEMENT;...");
  try {
    // Python's replacements are sed's, except that '&' is plain text.
    const std::string replacement = join(split(rule.substr(equals + 1), '&'), "\\&");
    const std::regex pattern(std::string(rule.substr(0, equals)));
    std::smatch match;
    if (!std::regex_search(url, match, pattern, std::regex_constants::match_continuous)) return url;
    return match.format(replacement, std::regex_constants::format_sed) + match.suffix().str();
  } catch (const std::regex_error& error) {
    throw UsageError(cat("GOPEN_REWRITE has a wrong regular expression (", error.what(), "); correct it"));
  }
}

}  // namespace

std::string rewritten(const std::string& url) {
  const auto rules = environment("GOPEN_REWRITE");
  if (!rules) return url;
  if (secure_mode()) throw UsageError("GOPEN_REWRITE is not followed under WDS_SECURE; unset one of them");
  constexpr std::size_t longest = 8192;  // the matcher recurses for each character
  if (url.size() > longest)
    throw UsageError(cat("GOPEN_REWRITE takes URLs of up to ", longest, " bytes; shorten them"));
  for (const std::string_view rule : split(*rules, ';')) {
    std::string result = trim(rule).empty() ? url : apply_rule(rule, url);
    if (result == url) continue;
    // The URL may come from an index, so nothing in it may mean anything to a shell.
    constexpr std::string_view inert =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:%+,=@";
    if (scheme_of(result) == "pipe" && scheme_of(url) != "pipe" &&
        (rule.find("=pipe:") == std::string_view::npos ||
         url.find_first_not_of(inert) != std::string::npos)) {
      throw UsageError(shown(url) +
                       ": GOPEN_REWRITE would put characters that a shell acts on into a command; rename it, "
                       "or write the pipe: URL yourself");
    }
    return result;
  }
  return url;
}

std::string with_variables(std::string spec) {
  constexpr int most = 1000;
  for (int replaced = 0; replaced < most; ++replaced) {
    const std::size_t start = spec.find("${");
    const std::size_t end = spec.find('}', start);
    if (end == std::string::npos) return spec;
    const std::string name = "WDS_" + spec.substr(start + 2, end - start - 2);
    const char* value = std::getenv(name.c_str());
    if (value == nullptr)
      throw UsageError(cat("a spec uses the variable ", quote(name), ", which is not set; set it"));
    spec.replace(start, end + 1 - start, value);
  }
  throw UsageError("the WDS_ variables in a spec refer to each other without end; correct them");
}

}  // namespace wds
