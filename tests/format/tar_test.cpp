#include <sys/stat.h>

#include <clocale>
#include <fstream>

#include "support/testing.hpp"

namespace {

/// Each sample as "key: field=content ...".
Keys spelled_out(const Shards& shards, const ReadOptions& read = {}) {
  Keys lines;
  for (const Sample& sample : samples_of(shards, read)) {
    std::string& line = lines.emplace_back(sample.key + ":");
    for (const Field& field : sample.fields) line += cat(" ", field.name, "=", field.value.bytes().view());
  }
  return lines;
}

/// The same from a plain, a compressed and a remote copy of "x.tar", which must all agree.
Keys spelled_out_every_way(const TempFolder& folder) {
  shell(folder, "gzip -kf x.tar; zstd -qf x.tar");
  const Server server(folder);
  Keys plain = spelled_out(folder / "x.tar");
  for (const std::string& other :
       {folder / "x.tar.gz", folder / "x.tar.zst", server.url("x.tar"), server.url("x.tar.gz")})
    CHECK(spelled_out(other) == plain);
  return plain;
}

std::string noise(std::size_t size, std::uint64_t seed) {
  Random random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.bits());
  return bytes;
}

}  // namespace

TEST_CASE("members are grouped by WebDataset's rules") {
  const TempFolder folder;
  folder.write("x.tar", tar_of({{"README", "r"},
                                {"d.1/", "", '5'},
                                {"d.1/a.seg.PNG", "1"},
                                {"d.1/._a.jpg", "x"},
                                {"d/.DS_Store", "x"},
                                {"__meta__/a.json", "x"},
                                {"__MACOSX/d.1/a.txt", "x"},
                                {"d.1/a.txt", ""},
                                {"./b.", "2"},
                                {"./b..c", "3"},
                                {"fifo.txt", "", '6'},
                                {"d.1/a.cls", "4"}}));
  CHECK(spelled_out_every_way(folder) == Keys{"d.1/a: seg.png=1 txt=", "./b: =2 .c=3", "d.1/a: cls=4"});
}

TEST_CASE("long and non-ASCII names keep their bytes, from every writer and in every locale") {
  const TempFolder folder;
  const std::string long_key = std::string(70, 'd') + "/" + std::string(70, 'k');
  const std::string decomposed = "cafe\xcc\x81 猫";
  folder.write(long_key + ".txt", "1");
  folder.write(decomposed + ".txt", "2");
  const std::string writer =
      GENERATE("tar --format=gnu", "tar --format=pax", "tar --format=ustar", "bsdtar --format=pax");
  shell(folder, cat("LC_ALL=C.UTF-8 ", writer, " -cf x.tar d*/*.txt c*.txt"));
  for (const char* locale : {"C.UTF-8", "C"}) {
    REQUIRE(std::setlocale(LC_CTYPE, locale) != nullptr);
    CHECK(spelled_out_every_way(folder) == Keys{long_key + ": txt=1", decomposed + ": txt=2"});
  }
}

TEST_CASE("links, holes, old tars and joined tars read correctly") {
  const TempFolder folder;
  shell(folder,
        "printf same > a.txt; ln a.txt b.txt; ln a.txt c.txt; truncate -s 100000 d.bin; "
        "printf end >> d.bin;"
        "tar -cSf one.tar a.txt b.txt c.txt d.bin; printf old > e.txt; tar --format=v7 -cf two.tar "
        "e.txt; cat one.tar two.tar > x.tar");
  CHECK(spelled_out_every_way(folder) == Keys{"a: txt=same", "b: txt=same", "c: txt=same",
                                              "d: bin=" + std::string(100'000, '\0') + "end", "e: txt=old"});
  CHECK(spelled_out(folder / "two.tar") == Keys{"e: txt=old"});
  CHECK(IndexedDataset(folder / "x.tar").at(2)["txt"].bytes().view() == "same");
}

TEST_CASE("every compression is told by content, and its damage is noticed") {
  const std::string tool = GENERATE("gzip", "bzip2", "xz", "zstd", "lz4", "lzip");
  CAPTURE(tool);
  const TempFolder folder;
  folder.write("plain", tar_of({{"a.bin", noise(3000, 1)}, {"b.bin", noise(300'000, 2)}}));
  const std::string packed = shell(folder, tool + " -c < plain");
  const bool same = spelled_out(folder.write("x.tar", packed)) == spelled_out(folder / "plain");
  CHECK(same);
  const std::string parts =
      shell(folder, cat("head -c 2000 plain | ", tool, " -c; tail -c +2001 plain | ", tool, " -c"));
  CHECK(labels(dataset(folder.write("x.tar", parts))) == Keys{"a", "b"});

  std::string flipped = packed;
  flipped[200'000] ^= 1;
  for (const std::string& damaged :
       {flipped, packed.substr(0, 200'000), packed.substr(0, packed.size() - 2)}) {
    const Reading reading = read_until_error(dataset(folder.write("x.tar", damaged)));
    CAPTURE(damaged.size(), reading.error);
    CHECK(reading.error == Mentions("x.tar", "again"));
    CHECK(reading.keys.size() <= 1);
  }
}

TEST_CASE("gzip members with names are read wherever their headers fall") {
  const TempFolder folder;
  folder.write("plain", tar_of({{"a.bin", noise(400'000, 1)}}));
  shell(folder,
        "mkdir parts; split -b 300 plain parts/a-name-that-fills-much-of-the-header-; gzip -c parts/* > "
        "x.tgz; head -c 700 /dev/zero >> x.tgz");
  const bool same = spelled_out(folder / "x.tgz") == spelled_out(folder / "plain");
  CHECK(same);
}

TEST_CASE("a tar cut anywhere gives only whole samples, and then an error") {
  const TempFolder folder;
  folder.write("a.cls", "1");
  folder.write("a.txt", noise(40'000, 1));
  folder.write("b.cls", "2");
  folder.write("b.txt", "22");
  const std::string tar =
      shell(folder, cat("tar -b1 --format=", GENERATE("pax", "gnu"), " -cf - a.cls a.txt b.cls b.txt"));
  for (std::size_t size = 0; size <= tar.size() - 1024 + 256; size += 256) {
    const std::string path = folder.write("x.tar", tar.substr(0, size));
    const Reading reading = read_until_error(dataset(path).fields({"cls", "txt"}));
    CAPTURE(size, reading.error);
    CHECK(reading.error == Mentions("x.tar", "again"));
    CHECK((reading.keys.empty() || reading.keys == Keys{"a"}));
    CHECK(read_until_error(dataset(path).fields({"cls"})).error == Mentions("x.tar", "again"));
  }
}

TEST_CASE("a missing end marker is accepted only on request, and a cut member never") {
  const TempFolder folder;
  const std::string tar = tar_of({{"a.cls", "1"}, {"a.txt", noise(100'000, 1)}}, false);
  const ReadOptions lenient{.fields = {"cls"}, .allow_missing_end_marker = true};
  CHECK(read_until_error(dataset(folder.write("x.tar", tar))).error == Mentions("no end marker"));
  CHECK(spelled_out(folder / "x.tar", lenient) == Keys{"a: cls=1"});
  CHECK(error_of([&] { spelled_out(folder.write("x.tar", tar.substr(0, 51'200)), lenient); }) ==
        Mentions("truncated"));
}

TEST_CASE("zeros that a tar's blocking does not explain are damage, at its end or between members") {
  const TempFolder folder;
  const std::string whole = numbered_tar("k", 60);  // Each sample takes 2048 bytes.
  const std::size_t start = GENERATE(0U, 10 * 2048U, 10 * 2048U + 1024, 10 * 2048U + 1540);
  const std::size_t end = GENERATE_COPY(std::size_t{50} * 2048, whole.size());
  folder.write("x.tar", std::string(whole).replace(start, end - start, end - start, '\0'));
  shell(folder, "gzip -k x.tar");
  for (const char* name : {"x.tar", "x.tar.gz"}) {
    const Reading reading = read_until_error(dataset(folder / name));
    CAPTURE(start, end, name);
    CHECK(reading.error == Mentions(name, "zeros", "fetch it again"));
    CHECK(reading.keys.size() <= start / 2048);
  }
  CHECK(samples_of(folder / "x.tar", {.allow_missing_end_marker = true}).size() >= start / 2048);
}

TEST_CASE("the padding of large blocks is no damage, also between joined tars") {
  const TempFolder folder;
  folder.write("a.txt", "1");
  folder.write("b.txt", noise(9216, 1));  // By default, its end marker takes a further block.
  const int factor = GENERATE(1, 20, 126, 2048);
  shell(folder, cat("for f in a b; do tar -b", factor, " -cf - $f.txt; done > x.tar"));
  CHECK(spelled_out_every_way(folder).size() == 2);
}

TEST_CASE("field names are lowered beyond ASCII, and keys are not") {
  const TempFolder folder;
  folder.write("x.tar", tar_of({{"É.ÉTÉ.Txt", "1"}, {"É.Ж", "2"}, {"É.A\xc9", "3"}}));
  CHECK(spelled_out(folder / "x.tar") == Keys{"É: été.txt=1 ж=2 a\xc9=3"});
  CHECK(spelled_out(folder / "x.tar", {.fields = {"ÉtÉ.TXT"}}) == Keys{"É: été.txt=1"});
}

TEST_CASE("what is not a tar is called by its name") {
  const TempFolder folder;
  const auto error_for = [&](const std::string& content) {
    return read_until_error(dataset(folder.write("x.tar", content))).error;
  };
  std::string flipped = numbered_tar("k", 3);
  flipped[4096] ^= 1;
  CHECK(error_for("") == Mentions("x.tar", "empty"));
  CHECK(error_for("\n<!DOCTYPE html>" + std::string(900, 'x')) == Mentions("HTML"));
  CHECK(error_for("version https://git-lfs.github.com/spec/v1\n") == Mentions("git lfs pull"));
  CHECK(error_for(noise(5000, 1)) == Mentions("not a tar"));
  CHECK(error_for(flipped) == Mentions("byte 4096", "damaged"));
  CHECK(error_for(tar_of({})) == "(no error)");
  CHECK(read_until_error(dataset(folder / "none.tar")).error == Mentions("none.tar", "No such file"));
}

TEST_CASE("a repeated field spoils only its own sample") {
  const TempFolder folder;
  const std::string path = folder.write(
      "x.tar",
      tar_of({{"a.txt"}, {"b.txt"}, {"b.TXT"}, {"b.cls"}, {"c.txt"}, {"d.__bad__", "1"}, {"d.txt"}}));
  CHECK(read_until_error(dataset(path)).error == Mentions("x.tar", "'b'", "'txt' occurs twice"));
  Warnings warnings;
  CHECK(labels(dataset(path), {.on_error = OnError::skip}) == Keys{"a", "c"});
  CHECK(warnings.text() == Mentions("'b'", "__bad__"));
}

TEST_CASE("members are renamed before they are grouped") {
  const TempFolder folder;
  folder.write("x.tar", tar_of({{"a_img.jpg", "1"}, {"drop.me"}, {"a_label.cls", "2"}}));
  const auto rename = [](std::string_view name) {
    return name == "drop.me" ? "" : cat(name[0], ".", name.substr(name.size() - 3));
  };
  CHECK(spelled_out(folder / "x.tar", {.rename = rename}) == Keys{"a: jpg=1 cls=2"});
}

TEST_CASE("a member over 8 GiB is passed without being read, and offsets beyond it work") {
  const TempFolder folder;
  constexpr std::uint64_t huge = 9ULL << 30U;
  const std::string path =
      folder.write("x.tar", tar_of({{"a.cls", "1"}}, false) + tar_header({"a.bin"}, huge));
  std::filesystem::resize_file(path, 1536 + huge);
  std::ofstream(path, std::ios::app) << tar_of({{"b.cls", "2"}});

  const std::uint64_t before = bytes_read();
  CHECK(labels(dataset(path).fields({"cls"})) == Keys{"a", "b"});
  write_index(path);
  CHECK(IndexedDataset(path).at(1).offset == 1536 + huge);
  const Nginx nginx(folder);
  CHECK(spelled_out(nginx.url("x.tar"), {.fields = {"cls"}}) == Keys{"a: cls=1", "b: cls=2"});
  CHECK(read_until_error(dataset(path), {.io = {.limits = {.member_bytes = 1000}}}).error ==
        Mentions("'bin'", "limits.member_bytes"));
  CHECK(bytes_read() - before < 1'000'000);
}

TEST_CASE("samples past a limit are refused") {
  const Dataset data({1}, 100);
  CHECK(read_until_error(dataset(data.paths), {.io = {.limits = {.sample_bytes = 50}}}).error ==
        Mentions("limits.sample_bytes"));
  CHECK(read_until_error(dataset(data.paths), {.io = {.limits = {.sample_fields = 1}}}).error ==
        Mentions("limits.sample_fields"));
}

TEST_CASE("a missing field blames an unsorted folder only when the sample is in pieces") {
  const TempFolder folder;
  const auto error_for = [&](const std::vector<Member>& members) {
    return read_until_error(dataset(folder.write("x.tar", tar_of(members))).fields({"jpg;png", "cls"})).error;
  };
  CHECK(error_for({{"a.png"}, {"b.cls"}, {"a.cls"}, {"b.png"}}) ==
        Mentions("'cls' is missing", "wds reshard"));
  CHECK(error_for({{"a.png"}, {"a.json"}, {"b.cls"}, {"b.png"}}) ==
        Mentions("'cls' is missing", "it has: png, json", "correct the name"));
}

TEST_CASE("a shard streams through a named pipe, which may stay silent") {
  const TempFolder folder;
  const std::string path = folder / "fifo.tar";
  REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
  std::fstream writer(path, std::ios::in | std::ios::out);
  writer << numbered_tar("k", 5).substr(0, 5000) << std::flush;
  Loader loader(dataset(path));
  Epoch<Sample> epoch = loader.epoch(0);
  CHECK(epoch.next().value().key == "k-0");
  CHECK(epoch.next().value().key == "k-1");
}

TEST_CASE("plain headers read as libarchive reads them, whole, cut or damaged") {
  const TempFolder folder;
  const Warnings quiet;
  // A symbolic link is no plain header, so libarchive reads all that follows one.
  const auto outcome = [&](char first_type, const std::string& rest) {
    Keys found;
    const std::string path = folder.write("x.tar", tar_of({{"first", "", first_type}}, false) + rest);
    try {
      for (const Sample& sample : Loader(dataset(path))) {
        for (const Field& field : sample.fields)
          found.push_back(
              cat(sample.key, " ", sample.offset, " ", field.name, " ", hash_of(field.value.bytes().view())));
      }
    } catch (const DataError&) {
      found.emplace_back("error");
    }
    return found;
  };
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    std::vector<Member> members;
    for (int i = 0; i < 6; ++i) {
      if (random.chance(0.4))
        members.push_back({"pax", random.chance(0.8) ? "13 mtime=1.5\n" : "12 path=p.q\n", 'x'});
      members.push_back(
          {cat(std::string(random.chance(0.2) ? 97 : 1, 'k'), i / 2, ".", i),
           std::string(random.below(random.chance(0.2) ? 90'000 : 1100), static_cast<char>('a' + i))});
      if (random.chance(0.1)) members.push_back({"folder.d/", "", '5'});
    }
    std::string tar = tar_of(members);
    if (seed % 3 == 1) tar.resize(random.below(tar.size()));
    if (seed % 3 == 2) tar[512 * random.below(8) + random.below(160)] ^= 1;
    CAPTURE(seed);
    CHECK(outcome('5', tar) == outcome('2', tar));
  }
}

TEST_CASE("a false or excessive size is refused before its memory is taken") {
  const auto peak = [](const std::string& name) {
    const std::string status = read_file("/proc/self/status");
    return std::stoull(status.substr(status.find(name) + name.size())) << 10U;
  };
  const TempFolder folder;
  folder.write("cut.tar", tar_header({"a.bin"}, 15ULL << 30U) + std::string(5000, 'x'));
  const std::string megabyte = shell(folder, "gzip cut.tar; head -c 1048576 /dev/zero | gzip");
  std::string bomb;
  for (int i = 0; i < 1100; ++i) bomb += megabyte;
  const auto unpacking = dataset(folder.write("bomb.tar", tar_of({{"a.txt.gz", bomb}}))).decode();

  const std::uint64_t reserved = peak("VmPeak:");
  CHECK(read_until_error(dataset(folder / "cut.tar.gz")).error == Mentions("cut.tar.gz", "truncated"));
  CHECK(peak("VmPeak:") - reserved < 4ULL << 30U);
  const std::uint64_t resident = peak("VmHWM:");
  CHECK(read_until_error(unpacking, {.io = {.limits = {.unpacked_bytes = 1ULL << 30U}}}).error ==
        Mentions("past the limit"));
  CHECK(peak("VmHWM:") - resident < 700ULL << 20U);
}

TEST_CASE("a large member and a large packed field arrive whole from a compressed shard") {
  const TempFolder folder;
  const std::string format = GENERATE("ustar", "pax --pax-option comment=x");
  shell(folder, "(head -c 70000000 /dev/zero; echo end) >a.bin; gzip -1 <a.bin >a.raw.gz; tar c --format=" +
                    format + " a.bin a.raw.gz | gzip -1 >big.tgz");
  const Sample sample = *Loader(dataset(folder / "big.tgz").decode()).begin();
  for (const char* field : {"bin", "raw.gz"})
    CHECK(sample[field].bytes().view().substr(70'000'000) == "end\n");
}
