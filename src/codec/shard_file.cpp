#include "codec/shard_file.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "format/tar/member_name.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

std::string compression_by_name(const std::string& url) {
  constexpr std::array<std::pair<std::string_view, const char*>, 11> endings{{{".gz", "gzip"},
                                                                              {".tgz", "gzip"},
                                                                              {".zst", "zstd"},
                                                                              {".tzst", "zstd"},
                                                                              {".xz", "xz"},
                                                                              {".txz", "xz"},
                                                                              {".bz2", "bzip2"},
                                                                              {".tbz", "bzip2"},
                                                                              {".tbz2", "bzip2"},
                                                                              {".lz4", "lz4"},
                                                                              {".lz", "lzip"}}};
  const std::string name = has_siblings(url) ? lower_case(file_name(url)) : "";
  for (const auto& [ending, compression] : endings) {
    if (name.ends_with(ending)) return compression;
  }
  return "none";
}

void check_names(const Sample& sample) {
  const auto refuse = [&](const std::string& cause) {
    throw UsageError(cat("cannot write sample ", quote(sample.key), ": ", cause));
  };
  if (sample.fields.empty()) refuse("it has no fields; give it one");
  for (const Field& field : sample.fields) {
    const std::string member = cat(sample.key, ".", field.name);
    const auto parsed = parse_member_name(member);
    if (field.name != lower_case(field.name) || field.name.find('/') != std::string::npos ||
        field.name == "__bad__") {
      refuse(cat("the field ", quote(field.name),
                 " would not read back; use a name in lower case, with no slash"));
    }
    if (!parsed || parsed->key != sample.key || member.find('\0') != std::string::npos) {
      refuse(
          "the key would not read back; its last part must not be empty or hold a dot, and its first must "
          "not be like __meta__");
    }
  }
}

std::unique_ptr<ByteSink> create_with_folder(const std::string& url, const WriteOptions& options) {
  if (const auto path = local_path(url)) {
    std::error_code reported_by_the_write;
    std::filesystem::create_directories(std::filesystem::path(*path).parent_path(), reported_by_the_write);
  }
  return Opener(options.io).create(url, options.overwrite);
}

}  // namespace

// By hand, since the pattern is the user's text and must never reach printf.
std::string shard_name(const std::string& pattern, std::uint64_t number) {
  std::string name;
  int numbers = 0;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::size_t end = pattern.find_first_not_of("0123456789", at + 1);
    if (pattern[at] == '%' && end < pattern.size() && pattern[end] == 'd' && end - at <= 4) {
      const std::string digits = cat(number);
      const std::size_t width = parse_number<std::size_t>(pattern.substr(at + 1, end - at - 1)).value_or(0);
      name += std::string(width - std::min(width, digits.size()), '0') + digits;
      at = end;
      ++numbers;
    } else {
      name += pattern[at];
      if (pattern.compare(at, 2, "%%") == 0) ++at;
    }
  }
  if (numbers != 1) {
    throw UsageError(cat("the pattern ", quote(redacted(pattern)),
                         " needs one place for the shard's number, as in 'train-%06d.tar'"));
  }
  return name;
}

Sample encoded_for_shard(const Sample& sample, const std::vector<Encoder>& encoders) {
  check_names(sample);
  Sample stored{.key = sample.key};
  try {
    for (const Field& field : sample.fields) stored.fields.set(field.name, encode(field, encoders));
  } catch (const UsageError& error) {
    throw UsageError(cat("cannot write sample ", quote(sample.key), ", ", error.what()));
  }
  std::sort(stored.fields.begin(), stored.fields.end(),
            [](const Field& a, const Field& b) { return a.name < b.name; });
  return stored;
}

ShardFile::ShardFile(std::string url, const WriteOptions& options, std::optional<std::uint64_t> number)
    : url_(std::move(url)),
      number_(number),
      sink_(create_with_folder(url_, options)),
      tar_(ArchiveWriter::Format::tar,
           options.compression.empty() ? compression_by_name(url_) : options.compression,
           [this](std::string_view bytes) {
             naming_the_shard([&] { sink_->write(bytes); });
             stored_bytes_ += bytes.size();
           }) {}

// Most of a command is left out of messages, since it may hold credentials.
template <class Action>
void ShardFile::naming_the_shard(Action action) const {
  try {
    action();
  } catch (const IoError& error) {
    if (!number_ || has_siblings(url_)) throw;
    throw IoError(cat("shard number ", *number_, ", ", error.what()));
  }
}

void ShardFile::add(const Sample& encoded) {
  if (encoded.key == last_key_) {
    throw UsageError(cat("cannot write sample ", quote(encoded.key),
                         " twice in a row, since the two would read back as one; use distinct keys"));
  }
  last_key_ = encoded.key;
  starts_.push_back({tar_.offset(), hash_of_key(encoded.key)});
  for (const Field& field : encoded.fields)
    tar_.add(cat(encoded.key, ".", field.name), field.value.bytes().view());
}

Shard ShardFile::commit() {
  starts_.push_back({.offset = tar_.offset()});
  tar_.close();
  naming_the_shard([&] { sink_->commit(); });
  return {.url = url_, .count = starts_.size() - 1, .bytes = stored_bytes_};
}

}  // namespace wds
