#include "support/testing.hpp"

TEST_CASE("each common mistake gives one compile error, which names the fix") {
  const std::string source = WDS_SOURCE_DIR "/tests/pipeline/mistakes.cpp.txt";
  const std::string messages =
      run(Keys{WDS_COMPILE_COMMAND} + Keys{"-std=c++20", "-fsyntax-only", "-x", "c++", source}).err;
  std::string errors;
  for (const std::string_view line : split(messages, '\n')) {
    if (line.find("error: ") != std::string_view::npos) errors += cat(line, "\n");
  }
  const std::string text = read_file(source);
  std::ptrdiff_t mistakes = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t says = line.find("// says ");
    if (says == std::string_view::npos) continue;
    CHECK(errors == Mentions(std::string(line.substr(says + 8))));
    ++mistakes;
  }
  INFO(errors);
  CHECK(std::count(errors.begin(), errors.end(), '\n') == mistakes);
}
