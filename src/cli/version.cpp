#include "cli/version.hpp"

#include "cli/pack/csv.hpp"
#include "core/support_list.hpp"
#include "core/text.hpp"

namespace wds::cli {
namespace {

std::vector<FormatSupport> all_format_support() {
#ifdef WDS_HAS_AUDIO
  // FFmpeg is loaded first, since the system's libavif brings a dav1d that may be too old for it.
  const std::vector<FormatSupport> sound = audio::format_support();
#endif
  std::vector<FormatSupport> all = format_support();
  const auto append = [&](const std::vector<FormatSupport>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  [[maybe_unused]] const auto left_out = [&](const char* group, const char* part) {
    all.push_back({.group = group,
                   .formats = {"all"},
                   .missing = cat("this wds was built without ", part,
                                  "; install its packages (./dev packages) and rebuild")});
  };
#ifdef WDS_HAS_IMAGE
  append(image::format_support());
#else
  left_out("images", "wds::image");
#endif
#ifdef WDS_HAS_AUDIO
  append(sound);
#else
  left_out("sound", "wds::audio");
#endif
#ifdef WDS_HAS_VIDEO
  append(video::format_support());
#else
  append(video_left_out());
#endif
  SupportList manifests;
  manifests.add("manifests", {"csv", "tsv"}, csv_reader);
  append(manifests.entries());
  return all;
}

}  // namespace

std::string version_text() {
  std::string text = WDS_VERSION;
  std::string group;
  for (const FormatSupport& entry : all_format_support()) {
    if (entry.group != group) text += cat("\n", entry.group);
    group = entry.group;
    text += cat("\n  ", join(entry.formats), ": ",
                entry.missing.empty() ? entry.library : "missing: " + entry.missing,
                entry.path.empty() ? "" : cat(" (", printable(entry.path), ")"));
  }
  return text;
}

}  // namespace wds::cli
