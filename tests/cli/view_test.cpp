#include "cli/tool.hpp"

TEST_CASE("wds view takes its keys from a file, however that was saved") {
  const Dataset data({4, 4});
  const std::string view = data.folder / "v.json";
  const auto make = [&](const char* flag, const std::string& text, const Keys& more = {}) {
    return tool(Keys{"view", data.folder.path(), flag, data.folder.write("keys.txt", text), "-o", view} +
                more);
  };
  for (const char* text : {"0-1\n1-2\n",
                           "\xEF\xBB\xBF"
                           "0-1\r\n\r\n1-2",
                           "1-2 \r0-1\r"}) {
    CHECK(make("--only", text).out == Mentions("2 samples in each pass, of 8"));
    CHECK(listed_keys({view}) == Keys{"0-1", "1-2"});
  }
  CHECK(make("--only", std::string("\xFF\xFE"
                                   "0\0-\0",
                                   6))
            .err == Mentions("keys.txt", "UTF-16"));
  CHECK(make("--only", "0-1\n0-9\n").err == Mentions("keys.txt", "'0-9'", "--ignore-missing"));
  CHECK(make("--only", "\n").err == Mentions("keys.txt", "empty"));
  CHECK(make("--without", "0-1\n0-9\n", {"--ignore-missing"}).out == Mentions("7 samples"));
  CHECK(make("--weights", "0-1\t3\n1-0\t0\n").out == Mentions("9 samples"));
  CHECK(make("--weights", "0-1\t0,5\n").err == Mentions("keys.txt", "'0-1'", "'0,5'"));
  CHECK(make("--weights", "0-1 3\n").err == Mentions("keys.txt", "a tab"));
}

TEST_CASE("every command reads a view") {
  const Dataset data({4, 4, 4});
  const std::string view = data.folder / "v.json";
  Shards(data.paths).only({"0-1", "0-3", "2-0"}).weighted(key_list({"0-3"}, {2}), {}).save(view);
  CHECK(sorted(listed_keys({view, "--global-shuffle"})) == Keys{"0-1", "0-3", "0-3", "2-0"});
  const nlohmann::json plan = tool_json({"plan", view, "--world-size", "2", "--batch", "1"})[0];
  CHECK(plan["samples"] == 4);
  CHECK(plan["shards"] == 2);
  CHECK(plan["ranks"][1]["samples"] == 2);
  CHECK(tool_json({"bench", view})[0]["samples"] == 4);
  CHECK(tool_json({"check", view})[0]["samples"] == 3);
  CHECK(tool({"reshard", view, data.folder / "out/o-%d.tar"}).status == 0);
  CHECK(sorted(listed_keys({data.folder / "out"})) == Keys{"0-1", "0-3", "0-3#wds-2", "2-0"});
  CHECK(tool({"index", view}).out == Mentions("12 samples in 3 shards"));
  data.folder.write("s2.tar", numbered_tar("9", 4));
  CHECK(tool({"index", view}).status == 0);
  const Outcome stale = tool({"check", view});
  CHECK(stale.status == 1);
  CHECK(stale.out == Mentions("stale_view", "s2.tar"));
}
