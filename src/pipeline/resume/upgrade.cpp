// Older states name their pipeline by a text, such as "shard_list read_samples shuffle(100) batched(64)".
// These patterns describe stored data, so they stay as they are when a stage changes.

#include "pipeline/resume/upgrade.hpp"

#include <deque>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "core/text.hpp"

namespace wds::detail {
namespace {

using nlohmann::json;

/// The text of one stage. Each group gives the setting of that name: a text, or with "#" a number, with "*" a
/// list of numbers, and with "?" whether the group is there. With no "stage" it adds to the stage before.
struct OldForm {
  const char* pattern;
  std::vector<std::string> settings;
};

json stage_from_text(const std::string& text) {
  static const std::vector<OldForm> forms{
      {R"((split_evenly|global_shuffle)\((\w+)\))", {"stage", "remainder"}},
      {R"((resample)(\(weighted\))?)", {"stage", "?weighted"}},
      {R"((read_samples)(\(renamed\))?(?:\((.*)\))?)", {"stage", "?renamed", "fields"}},
      {R"((shuffle)(?:\((\d+)\))?)", {"stage", "#buffer"}},
      {R"((workers|streams)\((\d+)\))", {"stage", "#count"}},
      {R"((repeat|repeat_each)(?:\((\d+)\))?)", {"stage", "#times"}},
      {R"((flat_map)(?:\((\d+)\))?)", {"stage", "#ratio"}},
      {R"((named|stage)\((.*)\))", {"stage", "name"}},
      {R"((fields|decode)\((.*)\))", {"stage", "names"}},
      {R"((rsample)\((.*)\))", {"stage", "#probability"}},
      {R"(((?:not_)?held_out)\((.*), (\d+)\))", {"stage", "#share", "#salt"}},
      {R"((slice)\((\d+):(\d+)?:(\d+)\))", {"stage", "#start", "#stop", "#step"}},
      {R"((share)\((\d+) of (\d+)\))", {"stage", "#index", "#count"}},
      {R"((with_epoch)(?:\((\d+)( over all ranks)?\))?)", {"stage", "#size", "?is_total"}},
      {R"((global_)?(batched|bucketed)(_dropping_last)?(?:\((\d+)( over all ranks)?\))?)",
       {"?global", "stage", "?drops_last", "#size", "?is_total"}},
      {R"((batched_by_tokens)\((\d+)(?:, axis (\d+))?\))", {"stage", "#tokens", "#axis"}},
      {R"(window\((\d+)( over all ranks)?\))", {"#window", "?is_total"}},
      {R"((packed)\((\d+)(?:, with (.*?))?(?:, separator ([^,]+))?(, dropping the last)?\))",
       {"stage", "#length", "aligned", "#separator", "?drops_last"}},
      {R"((mixup)\((.*), (.*), (\d+), ([^,]+, [^,]+), ([^,]+, [^,]+, [^,]+)\))",
       {"stage", "pictures", "labels", "#classes", "*alphas", "*shares"}},
      {R"((mix|round_robin|concat|mix_by_amount)\((\w+)(?:: (.*?))?\)(\(endless\))?(\(resampled\))?(\(padded\))?)",
       {"stage", "rule", "*weights", "?endless", "?resampled", "?padded"}},
      {R"(\[|\]|batched_by_tokens|token)", {}}};
  for (const auto& [pattern, settings] : forms) {
    std::smatch groups;
    if (!std::regex_match(text, groups, std::regex(pattern))) continue;
    json stage = json::object();
    for (std::size_t i = 0; i < settings.size(); ++i) {
      const auto& group = groups[i + 1];
      const std::string name = settings[i].substr(1);
      if (settings[i][0] == '#') stage[name] = group.matched ? json::parse(group.str()) : json();
      if (settings[i][0] == '*') stage[name] = json::parse(cat("[", group.str(), "]"));
      if (settings[i][0] == '?') stage[name] = group.matched;
      if (settings[i][0] >= 'a') stage[settings[i]] = group.str();
    }
    if (stage.contains("aligned"))
      stage["aligned"] = std::regex_replace(stage["aligned"].get<std::string>(), std::regex(", with "), ", ");
    if (stage.contains("renamed")) stage["folds"] = json::array();
    if (stage.contains("weights")) stage["schedule"] = json::array();
    return stage;
  }
  if (!text.starts_with("evenly("))
    return {{"stage", text == "budget"               ? "token budget"
                      : text == "repeat(in streams)" ? "repeat in streams"
                                                     : text}};
  json folds;
  const std::regex fold(R"((not_)?held_out\(([^,]+),)");
  for (std::sregex_iterator found(text.begin(), text.end(), fold); found != std::sregex_iterator(); ++found)
    folds.push_back({json::parse(found->str(2)), !(*found)[1].matched});
  return {{"folds", folds}};
}

json stages_from_text(const std::string& text) {
  json stages = json::array();
  std::string word;
  int depth = 0;
  for (const char letter : text + " ") {
    depth += letter == '(' ? 1 : letter == ')' ? -1 : 0;
    word += letter;
    if (letter != ' ' || depth > 0) continue;
    const json stage = stage_from_text(std::string(trim(std::exchange(word, ""))));
    if (!stage.contains("stage")) {
      if (!stages.empty()) stages.back().update(stage);
      continue;
    }
    // A split is now listed where it runs, which is before the repeats that were written before it.
    std::ptrdiff_t place = std::ssize(stages);
    for (std::ptrdiff_t i = place;
         word.empty() && i-- > 0 && stage["stage"].get<std::string>().starts_with("split_by");) {
      if (stages[i]["stage"] == "repeat") place = i;
      if (place != i && stages[i]["stage"] != "named") break;
    }
    stages.insert(stages.begin() + place, stage);
  }
  return stages;
}

/// A digest stood at the end of a text such as "24 samples, digest 39105d93e200da81".
json shards_from_texts(json shards) {
  const auto text_of = [&](const char* name) { return shards.value(name, ""); };
  const auto leading_number = [&](const char* name) {
    return parse_number<std::uint64_t>(text_of(name).substr(0, text_of(name).find(' '))).value_or(0);
  };
  for (const char* name : {"names", "places", "counts", "sizes", "contents"}) {
    if (!text_of(name).empty()) shards["digests"][name] = text_of(name).substr(text_of(name).rfind(' ') + 1);
  }
  const std::string names = shards.at("names");
  std::smatch files;
  std::regex_search(names, files, std::regex("from (?:'(.*?)'|a stream) to (?:'(.*)'|a stream), digest"));
  shards.update({{"shards", leading_number("names")},
                 {"first", files.str(1)},
                 {"last", files.str(2)},
                 {"samples", leading_number("counts")},
                 {"bytes", leading_number("sizes")}});
  return shards;
}

/// Under `streams`, some sizes were saved as totals over all ranks.
class Upgrade {
 public:
  explicit Upgrade(json& state) : state_(state), written_(stages_from_text(state.at("pipeline"))) {}

  /// The identities of an outline, whose changeable settings were saved apart, by the names of their nodes.
  json pipeline_of(const json& outline) {
    json pipeline = json::object();
    for (const auto& [path, text] : outline.at("chains").items()) {
      std::map<std::string, int> seen;
      for (json& stage : pipeline[path] = stages_from_text(text)) {
        const std::string kind = stage.contains("rule") ? "mix" : stage["stage"];
        const std::string name = cat(path, kind, ++seen[kind] == 1 ? "" : cat("#", seen[kind]));
        if (outline.at("stages").contains(name)) {
          const json& settings = outline["stages"][name];
          if (is_total(kind, settings.at("number"))) totals_.insert(name);
          stage.update(settings_of(name, settings));
        }
        if (stage.contains("folds") && !stage["folds"].empty()) forget_positions(name, path + "gaps");
      }
      finish(pipeline[path]);
    }
    return pipeline;
  }

  /// The identities of a state with no outline, which does not say what its mixtures were like.
  json plain_pipeline() {
    for (json& stage : written_) {
      for (const char* unknown : {"endless", "resampled", "padded"}) stage.erase(unknown);
    }
    return {{"", finish(written_)}};
  }

  json settings_of(const std::string& node, const json& old) const {
    if (!old.at("names").empty())
      return {{"sources", old["names"]}, {"weights", old.at("weights")}, {"schedule", json::array()}};
    return {{"size", old.at("number").get<std::uint64_t>() / (totals_.contains(node) ? world_size() : 1)}};
  }

  /// A run without a global batch could change its size in the middle of a round of its streams. It now takes
  /// that round again, with padding for what has been given.
  void replace_partial_round() {
    const json round = state_["partial_round"];
    const auto given = round.at("streams").get<std::set<std::uint64_t>>();
    const auto merge =
        std::ranges::find(written_, "streams", [](const json& own) { return own.at("stage"); });
    const std::uint64_t streams =
        merge == written_.end() ? 0 : merge->at("count").get<std::uint64_t>() / world_size();
    const std::uint64_t first = round.at("number").get<std::uint64_t>() * streams;
    std::uint64_t taken = state_.at("position").get<std::uint64_t>() - first;
    if (taken >= streams || state_.at("finished")) return;
    const std::uint64_t own = state_.at("rank").get<std::uint64_t>() * streams;
    taken -= std::min<std::uint64_t>(taken,
                                     std::distance(given.lower_bound(own), given.lower_bound(own + streams)));
    for (std::uint64_t i = 0; i < streams; ++i) {
      if (!given.contains(own + i) && taken == 0) continue;
      if (!given.contains(own + i)) --taken;
      state_["repeated"].push_back(first + i);
    }
    state_["position"] = first;
  }

 private:
  std::uint64_t world_size() const { return std::max<std::uint64_t>(1, state_.at("world_size")); }

  bool is_total(const std::string& kind, const json& size) {
    for (json& stage : written_) {
      if (stage["stage"] != kind || stage.value("size", json()) != size) continue;
      stage.erase("size");
      return stage.value("is_total", false);
    }
    return false;
  }

  json& finish(json& stages) const {
    for (json& stage : stages) {
      json& number = stage[stage.contains("window") ? "window" : stage.contains("size") ? "size" : "stage"];
      if (stage.value("is_total", false)) number = number.get<std::uint64_t>() / world_size();
      stage.erase("is_total");
    }
    return stages;
  }

  /// The reader of a fold counted the samples outside it too. The index tells all that its logs did.
  void forget_positions(const std::string& reader, const std::string& filters) {
    std::erase_if(state_.at("logs").get_ref<json::array_t&>(), [&](const json& log) {
      return log.at("stage") == reader || log["stage"].get<std::string>().starts_with(filters);
    });
  }

  json& state_;
  json written_;
  std::set<std::string> totals_;
};

}  // namespace

json upgraded(json state) {
  Upgrade upgrade(state);
  // The landmarks of version 1 may lie beyond what was delivered, so the resume finds its place by reading.
  if (state["wds_state_version"] == 1) {
    const json nothing{{"samples", 0}, {"shards", 0}, {"by_stage", json::object()}, {"samples_in_shards", 0}};
    state.update({{"logs", json::array()}, {"gaps", 0}, {"skipped", nothing}});
  }
  std::erase_if(state.at("logs").get_ref<json::array_t&>(),
                [](const json& log) { return log.contains("migrated"); });
  if (state.contains("partial_round")) upgrade.replace_partial_round();
  const bool has_outline = state.contains("outline");
  state["pipeline"] = has_outline ? upgrade.pipeline_of(state["outline"]) : upgrade.plain_pipeline();
  state["sources"] = has_outline ? state["outline"].at("sources") : json::object();
  state["shards"] = shards_from_texts(state.at("shards"));
  for (json& source : state["sources"]) source = shards_from_texts(source);
  for (const char* flag : {"logs_complete", "rows_move"}) state[flag] = state.value(flag, false);
  if (state.contains("changes")) {
    json& retired = state["changes"].at("retired");
    retired["pipeline"] = upgrade.pipeline_of(retired);
    for (json& source : retired.at("sources")) source = shards_from_texts(source);
    for (json& change : state["changes"].at("list")) {
      for (const auto& [node, stage] : change.at("stages").items())
        stage["before"] = upgrade.settings_of(node, stage.at("before"));
    }
  }
  return state;
}

}  // namespace wds::detail
