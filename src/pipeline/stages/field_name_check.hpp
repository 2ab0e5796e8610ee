#pragma once

#include <algorithm>

#include "core/field_names.hpp"
#include "core/text.hpp"
#include "format/shard_reader.hpp"
#include "pipeline/runtime/resources.hpp"

namespace wds::detail {

/// Warns of a name in `ReadOptions::fields` that none of a reader's first samples has.
class FieldNameCheck {
 public:
  explicit FieldNameCheck(const std::vector<std::string>& fields) {
    for (const std::string& entry : fields) unmatched_.push_back(field_alternatives({entry}));
  }

  bool is_done() const { return unmatched_.empty(); }

  void check(const Sample& sample, const ShardReader& reader, const Node& node, const Scope& scope) {
    std::erase_if(unmatched_, [&](const std::vector<std::string>& names) {
      return std::ranges::any_of(sample.fields, [all = with_other_spellings(names)](const Field& field) {
        return names_field(all, field.name);
      });
    });
    if (unmatched_.empty() || (++samples_checked_ < 100 && !reader.at_end()) || scope.is_probe()) return;
    scope.resources->warn_once(
        node.counts.name,
        cat(printable(sample.url), ": no sample so far has the field ", quote(join(unmatched_[0], ";")),
            " that the option 'fields' names; the fields that it leaves out are: ",
            printable(join(reader.unread_fields()))));
    unmatched_.clear();
  }

 private:
  std::vector<std::vector<std::string>> unmatched_;
  unsigned samples_checked_ = 0;
};

}  // namespace wds::detail
