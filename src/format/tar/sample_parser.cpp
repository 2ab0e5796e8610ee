#include "format/tar/sample_parser.hpp"

#include <algorithm>

#include "core/field_names.hpp"
#include "io/local/file_source.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

std::string fault_of_symbolic_link(const std::string& field) {
  return cat("field ", quote(field),
             " is a symbolic link, which holds no data; pack with 'tar --dereference', or skip such samples");
}

}  // namespace

SampleParser::SampleParser(Opener& opener, const std::string& url, const ReadOptions& options,
                           bool name_unread)
    : opener_(opener),
      tar_(opener, url, options.allow_missing_end_marker),
      public_url_(redacted(url)),
      wanted_(with_other_spellings(field_alternatives(options.fields))),
      name_unread_(name_unread),
      rename_(options.rename) {
  if (!wanted_.empty()) tar_.input().expect_gaps();
}

void SampleParser::jump(std::uint64_t offset, std::optional<std::uint64_t> until) {
  tar_.jump(offset, until);
  started_ = false;
  refused_key_.reset();
  links_ahead_.reset();
}

// Symbolic links neither start nor end a sample, since the counts in stored indexes do not include them.
void SampleParser::advance(std::string_view open_key) {
  using Kind = TarReader::Member::Kind;
  while ((member_ = tar_.next()) != nullptr) {
    if (member_->kind == Kind::other) continue;
    if (rename_) renamed_ = rename_(member_->name);
    auto name = parse_member_name(rename_ ? renamed_ : member_->name);
    if (!name) continue;
    if (member_->kind != Kind::symbolic_link) {
      name_ = std::move(*name);
      break;
    }
    note_symbolic_link(*name, open_key);
  }
  if (links_ahead_ && (member_ == nullptr || links_ahead_->key != name_.key)) pass_lone_links();
}

void SampleParser::note_symbolic_link(const MemberName& name, std::string_view open_key) {
  if (name.key == open_key) {
    if (wanted(name.field)) linked_field_ = name.field;
    return;
  }
  if (links_ahead_ && links_ahead_->key != name.key) pass_lone_links();
  if (!links_ahead_) links_ahead_ = {std::string(name.key), tar_.offset(), name.field};
  if (wanted(name.field)) links_ahead_->field = name.field;
}

void SampleParser::pass_lone_links() {
  const SymbolicLinks links = std::exchange(links_ahead_, std::nullopt).value();
  const Sample sample{.key = links.key, .url = public_url_, .offset = links.offset};
  unnumbered_.push_back({links.offset, true, cat(sample.place(), ": ", fault_of_symbolic_link(links.field))});
}

std::optional<Sample> SampleParser::next(bool with_data) {
  if (!std::exchange(started_, true)) advance({});
  while (member_ != nullptr && refused_key_ && *refused_key_ == name_.key) advance(*refused_key_);
  refused_key_.reset();

  std::optional<Sample> result;  // It is built where it is returned, which saves a move.
  while (member_ != nullptr && !result) {
    Sample& sample = result.emplace();
    sample.key += name_.key;  // Appending is quicker than assigning, which must allow for an overlap.
    sample.url += public_url_;
    sample.offset = tar_.offset();
    linked_field_.reset();
    if (links_ahead_) {
      sample.offset = links_ahead_->offset;
      if (wanted(links_ahead_->field)) linked_field_ = links_ahead_->field;
      links_ahead_.reset();
    }
    std::uint64_t bytes = 0;
    bool marked_bad = false;
    for (; member_ != nullptr && name_.key == sample.key; advance(sample.key)) {
      marked_bad = marked_bad || (name_.field == std::string_view("__bad__") && member_->size > 0);
      if (const std::string fault = add_member(sample, bytes, with_data); !fault.empty()) {
        refused_key_ = sample.key;
        sample_offset_ = sample.offset;
        throw BadSample(cat(sample.place(), ": ", fault));
      }
    }
    if (marked_bad) {
      unnumbered_.push_back({sample.offset, false, sample.place() + ": it is marked with a __bad__ field"});
      result.reset();
      continue;
    }
    sample_offset_ = sample.offset;
    if (linked_field_ && with_data)
      throw BadSample(cat(sample.place(), ": ", fault_of_symbolic_link(*linked_field_)));
  }
  return result;
}

std::vector<UnnumberedSample> SampleParser::take_unnumbered(std::uint64_t before) {
  std::ranges::sort(unnumbered_, {}, &UnnumberedSample::offset);
  const auto end = std::ranges::lower_bound(unnumbered_, before, {}, &UnnumberedSample::offset);
  std::vector<UnnumberedSample> taken(std::make_move_iterator(unnumbered_.begin()),
                                      std::make_move_iterator(end));
  unnumbered_.erase(unnumbered_.begin(), end);
  return taken;
}

// Returns what is wrong with the member, if anything.
std::string SampleParser::add_member(Sample& sample, std::uint64_t& bytes, bool with_data) {
  const Limits& limits = opener_.options().limits;
  const std::string& field = name_.field;
  const bool crowded = sample.fields.size() >= limits.sample_fields;
  if (!with_data || !wanted(field)) {
    if (!crowded && (!with_data || name_unread_)) sample.fields.set(field, {});
    if (with_data && !name_unread_ && unread_.size() < 20 && std::ranges::count(unread_, field) == 0)
      unread_.push_back(field);
    return {};
  }
  if (sample.fields.contains(field))
    return cat("the field ", quote(field), " occurs twice; remove or rename one");
  if (crowded)
    return cat("it has more fields than the limit of ", limits.sample_fields, "; raise limits.sample_fields");
  if (member_->size > limits.member_bytes) {
    return cat("field ", quote(field), " has ", member_->size, " bytes, past the limit of ",
               limits.member_bytes, "; raise limits.member_bytes");
  }
  if ((bytes += member_->size) > limits.sample_bytes) {
    return cat("it is larger than the limit of ", limits.sample_bytes, " bytes; raise limits.sample_bytes");
  }
  if (member_->kind == TarReader::Member::Kind::file) {
    sample.fields.set(field, tar_.read());
    return {};
  }
  if (!links_ && !can_reopen(tar_.url())) {
    return cat("field ", quote(field),
               " is a hard link, which a stream cannot go back to; read it from a file, or pack with 'tar "
               "--hard-dereference'");
  }
  if (!links_) links_ = std::make_unique<HardLinks>(opener_, tar_.url());
  const std::optional<Bytes> data = links_->read(member_->target, tar_.offset());
  if (!data) {
    return cat("field ", quote(field), " is a hard link to ", quote(member_->target),
               ", which is no earlier file within the size limit; pack with 'tar --hard-dereference'");
  }
  bytes += data->size();
  sample.fields.set(field, *data);
  return {};
}

bool SampleParser::wanted(const std::string& field) const {
  return wanted_.empty() || names_field(wanted_, field);
}

}  // namespace wds
