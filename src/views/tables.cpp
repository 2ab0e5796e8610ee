// The tables that the library can make itself.

#include <algorithm>

#include "core/text.hpp"
#include "io/opener.hpp"
#include "io/url.hpp"
#include "views/arrow_stream.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// Calls `use(line)` for each line of a text file, whatever ends it.
void each_line(ByteSource& file, const std::string& name, const std::function<void(std::string_view)>& use) {
  constexpr std::size_t longest_line = std::size_t{1} << 20U;
  std::string text;
  std::string block(std::size_t{256} << 10U, '\0');
  while (const std::size_t got = file.read(std::as_writable_bytes(std::span(block)))) {
    text.append(block, 0, got);
    std::size_t start = 0;
    for (std::size_t end = 0; (end = text.find_first_of("\r\n", start)) != std::string::npos; start = end + 1)
      use(std::string_view(text).substr(start, end - start));
    text.erase(0, start);
    if (text.size() > longest_line)
      throw DataError(name + ": it has a line of over a megabyte; put one key on each line");
  }
  use(text);
}

}  // namespace

Table arrow_table(std::string name, std::function<void(ArrowArrayStream*)> open) {
  Table table =
      beside("", [open = std::move(open)](const std::string&, ArrowArrayStream* out) { open(out); });
  table.name = std::move(name);
  return table;
}

Table beside(std::string ending, std::function<void(const std::string&, ArrowArrayStream*)> open) {
  const auto read = [open = std::move(open)](const TableRequest& request, TableSink& sink) {
    ArrowOwner<ArrowArrayStream> stream;
    open(request.file, &stream.held);
    sink.add(stream.held);
  };
  return {cat("the ", printable(ending), " files beside the shards"), read, std::move(ending)};
}

Table key_list(std::vector<std::string> keys, std::vector<double> weights) {
  if (!weights.empty() && weights.size() != keys.size())
    throw UsageError(
        cat("there are ", keys.size(), " keys and ", weights.size(), " weights; give one for each"));
  const auto lists = std::make_shared<const std::pair<decltype(keys), decltype(weights)>>(std::move(keys),
                                                                                          std::move(weights));
  return {"the list of keys", [lists](const TableRequest& request, TableSink& sink) {
            const auto& [own_keys, own_weights] = *lists;
            for (std::size_t i = 0; i < own_keys.size(); ++i) {
              const std::array<Value, 2> row{own_keys[i], own_weights.empty() ? Value() : own_weights[i]};
              sink.add(std::span(row).first(std::min(row.size(), request.columns.size())));
            }
          }};
}

Table key_file(std::string url) {
  std::string name = shown(url);
  const auto read = [url = std::move(url), name](const TableRequest& request, TableSink& sink) {
    const bool has_weights = request.columns.size() > 1;
    Opener opener(request.io);
    each_line(*opener.open(url), name, [&](std::string_view line) {
      if (line.find('\0') != std::string_view::npos)
        throw DataError(name +
                        ": keys must be UTF-8 text, and this is UTF-16 or binary; save it again, or in "
                        "Python pass a .npy file to only()");
      line = trim(without_bom(line));
      if (line.empty()) return;
      const std::size_t tab = has_weights ? line.rfind('\t') : line.size();
      if (tab == std::string_view::npos)
        throw DataError(
            cat(name, ": the line ", quote(line), " has no weight; put one after the key and a tab"));
      const std::array<Value, 2> row{std::string(trim(line.substr(0, tab))),
                                     std::string(trim(line.substr(tab)))};
      sink.add(std::span(row).first(has_weights ? 2 : 1));
    });
  };
  return {std::move(name), read};
}

}  // namespace wds
