#include "format/catalog/yaml_spec.hpp"

#include <yaml-cpp/yaml.h>

#include <regex>
#include <set>

#include "core/text.hpp"
#include "format/shard_relations.hpp"
#include "io/spec/braces.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

class SpecReader {
 public:
  /// `hint` goes into every error, since a false indent shows as any of them.
  SpecReader(const std::string& url, std::string hint, std::uint64_t most_shards, ShardList& shards)
      : url_(url), hint_(std::move(hint)), most_shards_(most_shards), shards_(shards) {}

  void read(const YAML::Node& spec) {
    require_keys(spec, {"prefix", "buckets", "datasets"});
    const YAML::Node datasets = spec["datasets"];
    if (!datasets || !datasets.IsSequence()) fail(spec.Mark(), "it needs a list called 'datasets'");
    for (const YAML::Node& dataset : datasets) read_dataset(spec, dataset);
  }

  [[noreturn]] void fail(const YAML::Mark& mark, const std::string& cause) const {
    throw DataError(
        cat(shown(url_), ", line ", std::max(mark.line, 0) + 1, ": ", cause, hint_, "; correct the spec"));
  }

 private:
  void read_dataset(const YAML::Node& spec, const YAML::Node& dataset) {
    require_keys(dataset, {"name", "buckets", "shards", "choose", "resample"});
    const std::string start =
        single(spec["prefix"]) + folder(single(dataset["buckets"] ? dataset["buckets"] : spec["buckets"]));
    const std::size_t first = shards_.size();
    for (const std::string& pattern : texts(dataset["shards"])) {
      for (const std::string& name : expand_braces(pattern, most_shards_)) {
        if (shards_.size() >= most_shards_)
          fail(dataset.Mark(), cat("it names more shards than the limit of ", most_shards_));
        shards_.push_back({.url = resolved(dataset, start + name)});
      }
    }
    if (shards_.size() == first) fail(dataset.Mark(), "a dataset has no 'shards'");
    const auto relations = relations_of(dataset, shards_.size() - first);
    for (std::size_t i = first; i < shards_.size(); ++i) shards_[i].ties = relations;
  }

  std::shared_ptr<const detail::ShardRelations> relations_of(const YAML::Node& dataset,
                                                             std::uint64_t shards) const {
    const bool resamples = dataset["resample"].IsDefined();
    if (resamples && dataset["choose"]) fail(dataset.Mark(), "a dataset has both 'choose' and 'resample'");
    const YAML::Node number = dataset[resamples ? "resample" : "choose"];
    if (!number) return nullptr;
    const auto count = parse_number<std::uint64_t>(number.Scalar());
    const std::uint64_t most = resamples ? most_shards_ : shards;
    if (!count || count == 0 || count > most)
      fail(number.Mark(), cat("the number of shards to draw must be from 1 to ", most));
    return std::make_shared<detail::ShardRelations>(
        detail::ShardRelations{std::make_shared<Draw>(Draw{*count, resamples})});
  }

  // A spec may come from anywhere, so it runs no command and, if remote, reads no local file.
  std::string resolved(const YAML::Node& dataset, const std::string& name) const {
    const std::string scheme = scheme_of(name);
    if (scheme == "pipe" || name == "-")
      fail(dataset.Mark(),
           "it names a pipe: command or standard input, which are read only when the caller writes them");
    if (local_path(url_)) return name;
    if (scheme == "file") fail(dataset.Mark(), "it is remote and names a local file");
    return resolve_url(url_, name);
  }

  void require_keys(const YAML::Node& node, const std::vector<std::string>& known) const {
    if (!node.IsMap()) fail(node.Mark(), "expected the keys " + join(known));
    std::set<std::string> seen;
    for (const auto& entry : node) {
      const std::string& key = entry.first.Scalar();
      if (std::find(known.begin(), known.end(), key) == known.end())
        fail(entry.first.Mark(), cat("the key ", quote(key), " is none of ", join(known)));
      if (!seen.insert(key).second) fail(entry.first.Mark(), cat("the key ", quote(key), " occurs twice"));
    }
  }

  /// One text or a list of them, with variables replaced.
  std::vector<std::string> texts(const YAML::Node& node) const {
    if (!node || node.IsNull()) return {};
    if (!node.IsSequence()) return {expanded(node)};
    std::vector<std::string> all;
    for (const YAML::Node& element : node) all.push_back(expanded(element));
    return all;
  }

  std::string single(const YAML::Node& node) const {
    const std::vector<std::string> all = texts(node);
    if (all.size() > 1) fail(node.Mark(), "only one is allowed here");
    return all.empty() ? "" : all[0];
  }

  static std::string folder(const std::string& bucket) {
    return bucket.empty() || bucket.ends_with('/') ? bucket : bucket + "/";
  }

  std::string expanded(const YAML::Node& node) const {
    if (!node.IsScalar()) fail(node.Mark(), "expected a text, in quotes if it starts with '{'");
    static const std::regex variable(R"(^~(?=/|$)|\$(\w{1,200})|\$\{(\w{1,200})\})");
    const std::string& text = node.Scalar();
    std::string result;
    std::size_t copied = 0;
    for (std::sregex_iterator match(text.begin(), text.end(), variable), end; match != end; ++match) {
      const std::string name = match->str() == "~" ? "HOME" : match->str(1) + match->str(2);
      if (!local_path(url_)) fail(node.Mark(), "it is remote, and so may not read this machine's variables");
      const auto value = environment(name);
      if (!value) fail(node.Mark(), cat("the variable ", name, " is not set"));
      result += text.substr(copied, match->position() - copied) + *value;
      copied = match->position() + match->length();
    }
    return result + text.substr(copied);
  }

  const std::string& url_;
  std::string hint_;
  std::uint64_t most_shards_;
  ShardList& shards_;
};

/// YAML ends lines with a lone CR too, which yaml-cpp does not know.
std::string with_plain_line_ends(const std::string& text) {
  static const std::regex line_end("\r\n?");
  return std::regex_replace(text, line_end, "\n");
}

/// Names what an editor shows as an indent, and YAML does not take for one.
std::string false_indent_in(const std::string& text) {
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view rest = line.substr(std::min(line.find_first_not_of(" -"), line.size()));
    ++number;
    if (rest.starts_with('\t')) return cat(" (line ", number, " is indented with a tab; use spaces)");
    if (rest.starts_with("\u00a0"))
      return cat(" (line ", number, " is indented with a no-break space; use plain spaces)");
  }
  return "";
}

}  // namespace

void parse_yaml_spec(Opener& opener, const std::string& url, const std::string& text, ShardList& shards) {
  const std::string lines = with_plain_line_ends(text);
  SpecReader reader(url, false_indent_in(lines), opener.options().limits.shards, shards);
  try {
    reader.read(YAML::Load(lines));
  } catch (const YAML::Exception& error) {
    reader.fail(error.mark, printable(error.msg));
  }
}

}  // namespace wds
