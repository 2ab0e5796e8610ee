#include "core/support_list.hpp"
#include "module.hpp"
#include "values/exceptions.hpp"

namespace wds::python {
namespace {

std::vector<std::vector<FormatSupport>> support_of_all_parts() {
  const Unlocked unlocked;  // Loading FFmpeg takes a while.
  // FFmpeg is loaded first, since the system's libavif brings a dav1d that may be too old for it.
  const std::vector<FormatSupport> sound = audio::format_support();
#ifdef WDS_HAS_VIDEO
  return {format_support(), image::format_support(), sound, video::format_support()};
#else
  return {format_support(), image::format_support(), sound, video_left_out()};
#endif
}

}  // namespace

void bind_format_support(nb::module_& module) {
  module.def("format_support", [] {
    nb::list entries;
    for (const std::vector<FormatSupport>& part : support_of_all_parts()) {
      for (const FormatSupport& entry : part) {
        nb::list formats;
        for (const std::string& format : entry.formats) formats.append(to_str(format));
        entries.append(nb::make_tuple(to_str(entry.group), formats, to_str(entry.library), to_str(entry.path),
                                      to_str(entry.missing)));
      }
    }
    return entries;
  });
}

}  // namespace wds::python
