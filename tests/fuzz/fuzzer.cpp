// libFuzzer's entry for each parser of the project's own. WDS_FUZZ names one; without it, they are listed.
// Any input must give a result or a `wds::Error`.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>

#include "codec/formats.hpp"
#include "codec/saved_tensor.hpp"
#include "core/text.hpp"
#include "format/catalog/yaml_spec.hpp"
#include "format/index/dali_index.hpp"
#include "format/index/list_file.hpp"
#include "format/shard_reader.hpp"
#include "format/tar/archive_writer.hpp"
#include "fuzz/media.hpp"
#include "io/spec/braces.hpp"
#include "io/url.hpp"
#include "wds/wds.hpp"

namespace {

using namespace wds;
using Target = std::function<void(const Bytes&)>;

constexpr Limits tight{1U << 20U, 1U << 20U, 100, 1U << 20U, 1U << 20U, 1U << 18U, 64, 1000};

/// The path of a file in memory that now holds `bytes`.
std::string file_with(const Bytes& bytes) {
  static const int file = ::memfd_create("input", 0);
  if (::ftruncate(file, 0) != 0 || ::pwrite(file, bytes.data(), bytes.size(), 0) < 0) std::abort();
  return cat("/proc/self/fd/", file);
}

void read_tar(const Bytes& bytes) {
  Opener opener({.limits = tight});
  SampleParser parser(opener, file_with(bytes), {});
  while (parser.next()) {
  }
}

/// What nlohmann's own parser takes must give the same tree, also after it was written again.
void read_json(const Bytes& bytes) {
  const Value ours = decode_json(bytes, tight);
  const std::string written = encode_json(ours);
  if (encode_json(decode_json(Bytes::copy_of(written), tight)) != written) std::abort();
  const auto theirs = nlohmann::ordered_json::parse(bytes.view(), nullptr, false);
  if (!theirs.is_discarded() && theirs != nlohmann::ordered_json::parse(written)) std::abort();
}

void read_offsets(const Bytes& bytes) {
  Opener opener({});
  count_in_offsets_file(opener, file_with(bytes));
}

void read_pickle(const Bytes& bytes) {
  std::string zip;
  ArchiveWriter writer(ArchiveWriter::Format::zip, "none", [&](std::string_view part) { zip += part; });
  writer.add("t/data.pkl", bytes.view());
  writer.add("t/data/0", std::string(48, 'x'));
  writer.close();
  decode_saved_tensors(Bytes::copy_of(zip), tight);
}

void resume(const Bytes& bytes) {
  Loader loader(dataset(WDS_SOURCE_DIR "/testdata/v1/words.index.json", {.shuffle = 5, .workers = 2}),
                {.seed = 7});
  loader.resume(decode_json(bytes, tight).json());
  for (const Sample& sample : loader) static_cast<void>(sample);
}

void take_url_apart(const Bytes& bytes) {
  const std::string text(bytes.view());
  shown(text);
  parse_member_name(text);
  index_name_for(text);
  resolve_url("https://example.org/a/b.json", text);
  sibling(text, "x");
}

template <class Parse>
Target shard_list_target(Parse parse) {
  return [parse](const Bytes& bytes) {
    // An index can include another by its URL, and the fuzzer must open nothing.
    IoOptions io{.limits = tight};
    for (const char* scheme : {"http", "https", "s3", "gs", "hf"})
      io.schemes[scheme] = [](const std::string&, const std::stop_token&) -> std::unique_ptr<ByteSource> {
        throw NotFoundError("none");
      };
    Opener opener(io);
    ShardList shards;
    parse(opener, "http://127.0.0.1:1/list", std::string(bytes.view()), shards);
  };
}

std::map<std::string, Target> all_targets() {
  std::map<std::string, Target> targets{
      {"tar", read_tar},
      {"offsets", read_offsets},
      {"state", resume},
      {"url", take_url_apart},
      {"index", shard_list_target(parse_index)},
      {"list", shard_list_target(parse_list_file)},
      {"yaml", shard_list_target(parse_yaml_spec)},
      {"braces", [](const Bytes& bytes) { expand_braces(bytes.view(), tight.shards); }},
      {"dali", [](const Bytes& bytes) { parse_dali_index(bytes.view(), ""); }},
      {"pth", read_pickle},
      {"json", read_json},
  };
  for (const auto& [name, check] : test::media_targets())
    targets[name] = [check = check](const Bytes& bytes) { check(bytes, tight); };
  for (const auto& [name, decode] :
       std::map<std::string, decltype(&decode_json)>{{"npy", decode_npy},
                                                     {"npz", decode_npz},
                                                     {"ten", decode_tenbin},
                                                     {"mp", decode_msgpack},
                                                     {"safetensors", decode_safetensors},
                                                     {"cbor", decode_cbor}})
    targets[name] = [decode = decode](const Bytes& bytes) { decode(bytes, tight); };
  return targets;
}

Target chosen;

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  set_warning_sink([](const std::string&) {});
  const auto targets = all_targets();
  const auto name = environment("WDS_FUZZ");
  if (!name) {
    for (const auto& [each, target] : targets) std::puts(each.c_str());
    std::exit(0);
  }
  chosen = targets.at(*name);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    chosen(Bytes::copy_of({data, size}));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
