#include "io/http/response_headers.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <cstdint>
#include <ctime>

#include "core/text.hpp"

namespace wds {

bool ResponseHeaders::add_line(std::string_view line) {
  const std::size_t colon = line.find(':');
  if (line.starts_with("HTTP/")) {  // What came before was an interim response, such as 100 Continue.
    values_.clear();
    last_name_.clear();
    has_ended_ = false;
  } else if (has_ended_ || line == "\r\n" || line == "\n") {  // Trailers must not pass for headers.
    has_ended_ = true;
  } else if (line.starts_with(' ') || line.starts_with('\t')) {  // The last header is folded.
    if (!last_name_.empty()) values_[last_name_] = trim(cat(values_[last_name_], " ", trim(line)));
  } else if (colon != std::string_view::npos) {
    last_name_ = lower_case(line.substr(0, colon));
    if (!values_.emplace(last_name_, trim(line.substr(colon + 1))).second) last_name_.clear();
  }
  constexpr std::size_t most_bytes = std::size_t{1} << 20U;
  bytes_ += line.size();
  return bytes_ <= most_bytes;
}

std::optional<std::string> ResponseHeaders::find(std::string_view name) const {
  const auto found = values_.find(lower_case(name));
  return found == values_.end() ? std::nullopt : std::optional(found->second);
}

// libcurl's own reading of this header differs between its versions, and some of them shorten a long pause.
std::chrono::seconds ResponseHeaders::retry_after() const {
  const std::string value = find("Retry-After").value_or("");
  if (value.find_first_not_of("0123456789.") == std::string::npos) {
    const std::string whole = value.substr(0, value.find('.'));
    return std::chrono::seconds(whole.empty() ? 0 : parse_number<std::uint32_t>(whole).value_or(UINT32_MAX));
  }
  const std::time_t then = curl_getdate(value.c_str(), nullptr);
  // The server's clock may differ from ours.
  const std::time_t sent = curl_getdate(find("Date").value_or("").c_str(), nullptr);
  return std::chrono::seconds(std::max<std::time_t>(then - (sent < 0 ? std::time(nullptr) : sent), 0));
}

// A value such as `"api";r=0;t=55` says that no request is left for 55 seconds.
std::chrono::seconds ResponseHeaders::time_to_reset() const {
  const std::string limits = find("RateLimit").value_or("");
  std::int64_t longest = 0;
  for (const std::string_view limit : split(limits, ',')) {
    std::map<std::string_view, std::optional<std::uint32_t>> numbers;
    for (const std::string_view parameter : split(limit, ';')) {
      const std::size_t equals = parameter.find('=');
      numbers[trim(parameter.substr(0, equals))] =
          parse_number<std::uint32_t>(trim(parameter.substr(equals + 1)));
    }
    // The time is rounded down, so the limit may last a second longer.
    if (const auto reset = numbers["t"]; reset && numbers["r"].value_or(0) == 0)
      longest = std::max(longest, std::int64_t{*reset} + 1);
  }
  return std::chrono::seconds(longest);
}

}  // namespace wds
