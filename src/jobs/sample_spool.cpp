#include "jobs/sample_spool.hpp"

#include "codec/shard_file.hpp"
#include "core/parallel.hpp"
#include "io/url.hpp"
#include "wds/core/random.hpp"

namespace wds::jobs {
namespace {

constexpr std::uint64_t copied_at_once = std::uint64_t{1} << 20U;

[[noreturn]] void fail_damaged_run(const std::string& url) {
  throw DataError(shown(url) + ": this temporary file is damaged; delete it, and run the job again");
}

template <class T>
void read_exactly(ByteSource& file, const std::string& url, std::span<T> out) {
  if (file.read_fully(std::as_writable_bytes(out)) != out.size_bytes()) fail_damaged_run(url);
}

}  // namespace

RunHeader read_run_header(Opener& opener, const std::string& url) {
  RunHeader header;
  const auto file = opener.open_stored(url);
  file->seek(0, sizeof header);
  read_exactly(*file, url, std::span(&header, 1));
  return header;
}

void SampleSpool::add(const Sample& sample, const std::vector<Encoder>& encoders) {
  Sample encoded = encoded_for_shard(sample, encoders);
  encoded.key = keys_.add(encoded.key);
  Record record;
  record.add(encoded.key);
  for (const Field& field : encoded.fields) record.add(field.name).add(field.value.bytes().view());
  const std::uint64_t at = spool_.append(record.bytes());
  places_.push_back({at, at + record.bytes().size()});
  tar_bytes_ += bytes_in_tar(encoded);
}

void SampleSpool::add(const std::vector<RunSlice>& slices, const IoOptions& io) {
  if (slices.empty()) return;
  const std::size_t lanes = local_path(slices[0].url) ? 1 : 8;
  std::vector<std::vector<ByteRange>> found(slices.size());
  parallel_for(lanes, lanes, [&, stop = Interruptible::token()](std::size_t lane) {
    Opener opener(io, stop);
    for (std::size_t i = lane; i < slices.size(); i += lanes) {
      const auto& [url, begin, end] = slices[i];
      if (begin == end) continue;
      const auto file = opener.open_stored(url);
      std::vector<std::uint64_t> offsets(end - begin + 1);
      file->seek(sizeof(RunHeader) + begin * sizeof begin, sizeof(RunHeader) + (end + 1) * sizeof begin);
      read_exactly(*file, url, std::span(offsets));
      if (!std::ranges::is_sorted(offsets) || offsets.back() > file->size()) fail_damaged_run(url);
      file->seek(offsets.front(), offsets.back());
      std::string bytes;
      for (std::size_t sample = 0; sample + 1 < offsets.size(); ++sample) {
        bytes.resize(offsets[sample + 1] - offsets[sample]);
        read_exactly(*file, url, std::span(bytes));
        const std::uint64_t at = spool_.append(bytes);
        found[i].push_back({at, at + bytes.size()});
      }
    }
  });
  for (const std::vector<ByteRange>& places : found)
    places_.insert(places_.end(), places.begin(), places.end());
}

void SampleSpool::shuffle(std::uint64_t key) { Random(key).shuffle(places_); }

Sample SampleSpool::at(std::uint64_t index) const {
  const auto [begin, end] = places_[index];
  Record record(spool_.read(begin, end - begin));
  Sample sample{.key = std::string(record.take_text())};
  while (!record.is_used_up()) {
    std::string name(record.take_text());
    sample.fields.set(std::move(name), Bytes::copy_of(record.take_text()));
  }
  return sample;
}

void SampleSpool::write_run(ByteSink& file) const {
  Record head;
  head.add(size()).add(tar_bytes_).add(skipped);
  std::uint64_t at = sizeof(RunHeader) + (size() + 1) * sizeof at;
  for (const auto [begin, end] : places_) head.add(std::exchange(at, at + end - begin));
  std::string pending = head.add(at).bytes();
  for (const auto [begin, end] : places_) {
    throw_if_stopped(Interruptible::token());
    pending += spool_.read(begin, end - begin);
    if (pending.size() >= copied_at_once) file.write(std::exchange(pending, {}));
  }
  file.write(pending);
}

}  // namespace wds::jobs
