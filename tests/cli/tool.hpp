#pragma once

#include "image/pictures.hpp"

namespace test {

inline Outcome tool(const Keys& arguments, const Variables& variables = {}) {
  return run(Keys{program("wds")} + arguments, variables);
}

/// The JSON lines of a call that must succeed.
inline std::vector<nlohmann::json> tool_json(const Keys& arguments) {
  const Outcome outcome = tool(arguments + Keys{"--json"});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  std::vector<nlohmann::json> lines;
  for (const std::string_view line : split(outcome.out, '\n')) {
    if (!line.empty()) lines.push_back(nlohmann::json::parse(line));
  }
  return lines;
}

/// One line for each sample, with its key and its fields.
inline Keys contents(const std::string& spec) {
  Keys lines;
  for (const Sample& sample : samples_of(spec)) {
    std::string& line = lines.emplace_back(sample.key);
    for (const Field& field : sample.fields) line += cat(" ", field.name, "=", field.value.bytes().view());
  }
  return lines;
}

inline Keys listed_keys(const Keys& arguments) {
  Keys keys;
  for (const auto& line : tool_json(Keys{"ls"} + arguments))
    keys.push_back(line["key"].get<std::string>() + (line.contains("padding") ? "*" : ""));
  return keys;
}

}  // namespace test
