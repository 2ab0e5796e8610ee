#pragma once

#include <memory>
#include <string>

#include "format/tar/hard_links.hpp"
#include "format/tar/member_name.hpp"
#include "format/tar/tar_reader.hpp"
#include "wds/core/error.hpp"
#include "wds/core/sample.hpp"
#include "wds/format/shard.hpp"

namespace wds {

/// One sample cannot be read, but the rest of its shard can. It still counts as a sample.
class BadSample : public DataError {
 public:
  using DataError::DataError;
};

/// A sample that has no number in its shard, so that counts and indexes pass it over.
struct UnnumberedSample {
  std::uint64_t offset = 0;
  bool is_link = false;  ///< It consists of symbolic links. Otherwise it has a `__bad__` field.
  std::string message;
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

  /// Where the latest sample that was returned or refused starts.
  std::uint64_t sample_offset() const { return sample_offset_; }

  /// Hands over the unnumbered samples that have been passed and start before that offset, in stored order.
  std::vector<UnnumberedSample> take_unnumbered(std::uint64_t before = UINT64_MAX);
  bool has_unnumbered() const { return !unnumbered_.empty(); }

  /// The first few names that `options.fields` has left out, for messages.
  const std::vector<std::string>& unread_fields() const { return unread_; }

  /// Sets the URL that the samples carry, which is otherwise the redacted one.
  void set_public_url(std::string url) { public_url_ = std::move(url); }

  TarReader& tar() { return tar_; }

 private:
  /// The symbolic links with one key.
  struct SymbolicLinks {
    std::string key;
    std::uint64_t offset = 0;
    std::string field;  ///< One that is wanted, if there is any.
  };

  void advance(std::string_view open_key);
  void note_symbolic_link(const MemberName& name, std::string_view open_key);
  void pass_lone_links();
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
  std::uint64_t sample_offset_ = 0;
  std::optional<std::string> linked_field_;   // a wanted field of the open sample that is a symbolic link
  std::optional<SymbolicLinks> links_ahead_;  // since the last file, and not of the open sample
  std::vector<UnnumberedSample> unnumbered_;
};

}  // namespace wds
