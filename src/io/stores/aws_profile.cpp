#include "io/stores/aws_profile.hpp"

#include "core/text.hpp"
#include "io/local/expanded_path.hpp"
#include "io/stores/stores.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

using AwsSettings = std::map<std::string, std::string>;

std::string read_aws_file(const char* variable, const char* name) {
  const std::string path = expanded_path(environment(variable).value_or(cat("~/.aws/", name)));
  std::string text = read_settings(path);
  if (text.find('\0') != std::string::npos)
    throw UsageError(printable(path) + ": this is not UTF-8 text, and may be UTF-16; save it as UTF-8");
  return text;
}

/// A word as a shell reads it, without its quotes and the backslashes that escape.
std::string without_shell_quotes(std::string_view word) {
  std::string plain;
  char open = '\0';
  for (std::size_t at = 0; at < word.size(); ++at) {
    const char letter = word[at];
    const char next = at + 1 < word.size() ? word[at + 1] : '\0';
    if (letter == '\\' && next != '\0' && (open == '\0' || (open == '"' && (next == '"' || next == '\\')))) {
      plain += word[++at];
    } else if (open == '\0' ? letter == '"' || letter == '\'' : letter == open) {
      open = open == '\0' ? letter : '\0';
    } else {
      plain += letter;
    }
  }
  return plain;
}

/// AWS's command puts a name with spaces in quotes, as in "[profile 'my team']".
bool is_section(std::string_view title, std::string_view kind, std::string_view name) {
  if (title == name) return true;
  if (!title.starts_with(kind) || title.find_first_of(" \t") != kind.size()) return false;
  const std::string_view given = trim(title.substr(kind.size()));
  return given == name || without_shell_quotes(given) == name;
}

/// The section "[name]" or "[kind name]". The INI libraries cut lines at 200 bytes, and a session token is
/// longer.
AwsSettings aws_section(std::string_view text, std::string_view kind, std::string_view name) {
  AwsSettings settings;
  bool chosen = false;
  std::string parent;
  std::size_t parents_indent = 0;
  for (const std::string_view whole_line : split(text, '\n')) {
    const std::string_view line = trim(whole_line);
    const std::size_t equals = line.find_first_of("=:");
    if (line.starts_with('[')) {
      chosen = is_section(trim(line.substr(1, line.find(']') - 1)), kind, name);
      parent.clear();
    } else if (chosen && equals != std::string_view::npos && !line.starts_with('#') &&
               !line.starts_with(';')) {
      const std::string key = lower_case(trim(line.substr(0, equals)));
      const std::string_view value = trim(line.substr(equals + 1));
      const std::size_t indent = whole_line.find_first_not_of(" \t");
      if (!parent.empty() && indent > parents_indent) {
        settings[cat(parent, ".", key)] = value;
        continue;
      }
      settings[key] = value;
      parent = value.empty() ? key : "";
      parents_indent = indent;
    }
  }
  return settings;
}

}  // namespace

AwsProfile::AwsProfile(std::string name)
    : name_(std::move(name)),
      settings_(aws_section(read_aws_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"), "profile", name_)) {
  settings_.merge(aws_section(read_aws_file("AWS_CONFIG_FILE", "config"), "profile", name_));
}

std::optional<std::string> AwsProfile::name_in_environment() {
  const auto name = environment("AWS_PROFILE");
  return name ? name : environment("AWS_DEFAULT_PROFILE");
}

AwsProfile AwsProfile::chosen() { return AwsProfile(name_in_environment().value_or("default")); }

std::string AwsProfile::operator[](const std::string& key) const {
  const auto found = settings_.find(key);
  return found == settings_.end() ? "" : found->second;
}

std::string AwsProfile::s3_endpoint() const {
  if (has("services")) {
    AwsSettings services =
        aws_section(read_aws_file("AWS_CONFIG_FILE", "config"), "services", (*this)["services"]);
    if (!services["s3.endpoint_url"].empty()) return services["s3.endpoint_url"];
  }
  return (*this)[has("s3.endpoint_url") ? "s3.endpoint_url" : "endpoint_url"];
}

std::string AwsProfile::sign_on_config() const {
  const auto lines_of = [](const AwsSettings& settings) {
    std::string lines;
    for (const auto& [key, value] : settings) {
      if (key.starts_with("sso_")) lines += cat(key, " = ", value, "\n");
    }
    return lines;
  };
  const std::string session = (*this)["sso_session"];
  std::string text = "[default]\n" + lines_of(settings_);
  if (session.empty()) return text;
  return cat(text, "[sso-session ", session, "]\n",
             lines_of(aws_section(read_aws_file("AWS_CONFIG_FILE", "config"), "sso-session", session)));
}

std::string AwsProfile::identity() const {
  std::string text = cat(environment("AWS_CONFIG_FILE").value_or(""), "\n", name_);
  for (const auto& [key, value] : settings_) text += cat("\n", key, "=", value);
  return text;
}

std::string aws_region(const std::string& given, const AwsProfile& profile) {
  std::string region = given;
  for (const char* variable : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
    if (region.empty()) region = trim(environment(variable).value_or(""));
  }
  if (region.empty()) region = profile["region"];
  if (escaped(region) != region)
    throw UsageError(cat("the region ", quote(region), " has odd characters; give one such as eu-west-1"));
  return region.empty() ? "us-east-1" : region;
}

std::string aws_ca_bundle(const AwsProfile& profile) {
  return environment("AWS_CA_BUNDLE").value_or(profile["ca_bundle"]);
}

}  // namespace wds
