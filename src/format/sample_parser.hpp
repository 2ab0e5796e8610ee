#pragma once

#include <memory>
#include <string>

#include "format/hard_links.hpp"
#include "format/member_name.hpp"
#include "format/tar_reader.hpp"
#include "wds/core/error.hpp"
#include "wds/core/sample.hpp"
#include "wds/format/shard.hpp"

namespace wds {

/// One sample cannot be read, but the rest of its shard can. It still counts as a sample.
class BadSample : public DataError {
 public:
  using DataError::DataError;
};

/// Groups the members of a tar into samples. Streaming, counting and indexing all go through it.
class SampleParser {
 public:
  /// With `name_unread`, a field that `options.fields` leaves out is still listed, with no value.
  SampleParser(Opener& opener, const std::string& url, const ReadOptions& options, bool name_unread = false);

  /// The next sample, once its end has been seen. Without `with_data` its fields have no values.
  std::optional<Sample> next(bool with_data = true);

  /// Goes on at the sample that starts at `offset`. With `until`, the shard is taken to end there.
  void jump(std::uint64_t offset, std::optional<std::uint64_t> until = {});

  /// Whether the sample just returned was the last.
  bool at_end() const { return started_ && member_ == nullptr; }

  /// The first few names that `options.fields` has left out, for messages.
  const std::vector<std::string>& unread_fields() const { return unread_; }

  /// Sets the URL that the samples carry, which is otherwise the redacted one.
  void set_public_url(std::string url) { public_url_ = std::move(url); }

  TarReader& tar() { return tar_; }

 private:
  void advance();
  std::string add_member(Sample& sample, std::uint64_t& bytes, bool with_data);
  bool wanted(const std::string& field) const;

  Opener& opener_;
  TarReader tar_;
  std::string public_url_;
  std::vector<std::string> wanted_;
  std::vector<std::string> unread_;
  bool name_unread_;
  std::function<std::string(std::string_view)> rename_;
  std::unique_ptr<HardLinks> links_;

  bool started_ = false;
  const TarReader::Member* member_ = nullptr;  // the next one that belongs to a sample
  std::string renamed_;
  MemberName name_;
  std::optional<std::string> refused_key_;  // of a sample whose other members are yet to be passed
  bool warned_of_link_ = false;
  bool warned_of_bad_ = false;
};

/// The field names in entries such as "jpg;png", in lower case.
std::vector<std::string> field_alternatives(const std::vector<std::string>& entries);

}  // namespace wds
