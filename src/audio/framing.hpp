#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// What lies around the sound in a file: tags, lengths and pages.
namespace wds::audio {

/// Taggers put ID3v2 tags before files of any format.
std::string_view without_leading_tags(std::string_view file);

/// Without ID3v1 and APE tags. Sound can look like one by chance, so try the whole file if this one fails.
std::string_view without_trailing_tags(std::string_view file);

/// A copy with the true lengths, for a WAV or AIFF whose writer never went back to fill them in.
std::optional<std::string> with_lengths_filled_in(std::string_view file);

/// libsndfile takes only the first of several Ogg files that follow each other. Any other file is one.
std::vector<std::string_view> chained_ogg_files(std::string_view file);

}  // namespace wds::audio
