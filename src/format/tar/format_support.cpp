#include <curl/curl.h>
#include <isa-l.h>

#include "core/platform.hpp"
#include "core/support_list.hpp"
#include "format/tar/libarchive.hpp"
#include "io/stores/aws_library.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// A libarchive that was built without a compression's library runs the program of that name.
Reader ask_libarchive(const std::string& name, int (*support)(archive*)) {
  const ArchiveReadHandle handle(archive_read_new(), archive_read_free);
  if (support(handle.get()) == ARCHIVE_OK) return {archive_version_string()};
  if (is_on_path(name)) return {cat(archive_version_string(), ", through the program ", name)};
  throw UsageError(
      cat(archive_version_string(), " was built without ", name, "; install the program ", name));
}

Reader ask_libcurl(std::string_view scheme) {
  const curl_version_info_data& curl = *curl_version_info(CURLVERSION_NOW);
  const std::string name = cat("libcurl ", curl.version);
  for (const char* const* protocol = curl.protocols; *protocol != nullptr; ++protocol) {
    if (*protocol == scheme)
      return {curl.ssl_version != nullptr ? cat(name, " with ", curl.ssl_version) : name};
  }
  throw UsageError(cat(name, " was built without ", scheme, "; install one that has it"));
}

}  // namespace

std::vector<FormatSupport> format_support() {
  SupportList list;
  list.add("shard compression", {"gzip"}, [] {
    return Reader{cat("ISA-L ", ISAL_MAJOR_VERSION, ".", ISAL_MINOR_VERSION, ".", ISAL_PATCH_VERSION)};
  });
  for (const auto& filter : {std::pair{"bzip2", &archive_read_support_filter_bzip2},
                             std::pair{"xz", &archive_read_support_filter_xz},
                             std::pair{"zstd", &archive_read_support_filter_zstd},
                             std::pair{"lz4", &archive_read_support_filter_lz4},
                             std::pair{"lzip", &archive_read_support_filter_lzip}})
    list.add("shard compression", {filter.first},
             [&] { return ask_libarchive(filter.first, filter.second); });
  list.add("remote stores", {"http"}, [] { return ask_libcurl("http"); });
  list.add("remote stores", {"https", "s3", "gs", "hf"}, [] { return ask_libcurl("https"); });
  list.add("AWS roles", {"roles", "single sign-on"}, aws_reader);
  return list.entries();
}

}  // namespace wds
