#include "audio/speakers.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/text.hpp"

namespace wds::audio {
namespace {

using enum Speaker;

/// For 3 to 8 channels.
using Orders = std::vector<std::vector<Speaker>>;

std::vector<Speaker> order_for(int channels, const Orders& orders) {
  return channels - 3 < std::ssize(orders) ? orders[channels - 3] : std::vector<Speaker>();
}

std::vector<Speaker> vorbis_order(int channels) {
  return order_for(channels, {{left, centre, right},
                              {left, right, back_left, back_right},
                              {left, centre, right, back_left, back_right},
                              {left, centre, right, back_left, back_right, low},
                              {left, centre, right, side_left, side_right, back_centre, low},
                              {left, centre, right, side_left, side_right, back_left, back_right, low}});
}

std::vector<Speaker> alac_order(int channels) {
  return order_for(channels,
                   {{centre, left, right},
                    {centre, left, right, back_centre},
                    {centre, left, right, back_left, back_right},
                    {centre, left, right, back_left, back_right, low},
                    {centre, left, right, back_left, back_right, back_centre, low},
                    {centre, left_of_centre, right_of_centre, left, right, back_left, back_right, low}});
}

/// A comment in the file names any other speakers than the usual ones.
std::vector<Speaker> flac_order(std::string_view file, int channels) {
  constexpr std::string_view comment = "WAVEFORMATEXTENSIBLE_CHANNEL_MASK=0x";
  std::uint64_t mask = 0;
  if (const std::size_t at = file.find(comment); at != std::string_view::npos) {
    // The comment follows its length, whose lowest byte comes first.
    const std::size_t length = at < 4 ? 0 : static_cast<std::uint8_t>(file[at - 4]);
    mask = parse_number<std::uint64_t>(file.substr(at + comment.size(), length - comment.size()), 16)
               .value_or(0);
  }
  return speakers_of_mask(mask, channels);
}

/// Only the mapping family 1 is surround sound. The others hold microphones or ambisonics.
bool is_surround_opus(std::string_view file) {
  constexpr std::size_t family_at = 18;
  const std::size_t header = file.find("OpusHead");
  return header != std::string_view::npos && file.substr(header).size() > family_at &&
         file[header + family_at] == 1;
}

std::vector<Speaker> listed_speakers(SNDFILE* open, int channels) {
  static const std::map<int, Speaker> known{{SF_CHANNEL_MAP_LEFT, left},
                                            {SF_CHANNEL_MAP_FRONT_LEFT, left},
                                            {SF_CHANNEL_MAP_RIGHT, right},
                                            {SF_CHANNEL_MAP_FRONT_RIGHT, right},
                                            {SF_CHANNEL_MAP_CENTER, centre},
                                            {SF_CHANNEL_MAP_FRONT_CENTER, centre},
                                            {SF_CHANNEL_MAP_LFE, low},
                                            {SF_CHANNEL_MAP_REAR_LEFT, back_left},
                                            {SF_CHANNEL_MAP_REAR_RIGHT, back_right},
                                            {SF_CHANNEL_MAP_FRONT_LEFT_OF_CENTER, left_of_centre},
                                            {SF_CHANNEL_MAP_FRONT_RIGHT_OF_CENTER, right_of_centre},
                                            {SF_CHANNEL_MAP_REAR_CENTER, back_centre},
                                            {SF_CHANNEL_MAP_SIDE_LEFT, side_left},
                                            {SF_CHANNEL_MAP_SIDE_RIGHT, side_right}};
  std::vector<int> listed(channels);
  sf_command(open, SFC_GET_CHANNEL_MAP_INFO, listed.data(), static_cast<int>(listed.size() * sizeof(int)));
  std::vector<Speaker> speakers;
  for (const int name : listed) {
    if (!known.contains(name) || std::ranges::count(speakers, known.at(name)) > 0) return {};
    speakers.push_back(known.at(name));
  }
  return speakers;
}

}  // namespace

std::vector<Speaker> speakers_in(std::string_view file, SNDFILE* open, const SF_INFO& info) {
  const int codec = info.format & SF_FORMAT_SUBMASK;
  if (info.channels < 3) return {};
  if (codec == SF_FORMAT_VORBIS || (codec == SF_FORMAT_OPUS && is_surround_opus(file)))
    return vorbis_order(info.channels);
  if (codec >= SF_FORMAT_ALAC_16 && codec <= SF_FORMAT_ALAC_32) return alac_order(info.channels);
  if ((info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC) return flac_order(file, info.channels);
  return listed_speakers(open, info.channels);
}

Sound in_speaker_order(Sound sound) {
  if (std::ranges::is_sorted(sound.speakers)) return sound;
  std::vector<std::size_t> sources(sound.channels);
  std::iota(sources.begin(), sources.end(), 0);
  std::ranges::sort(sources, {}, [&](std::size_t channel) { return sound.speakers[channel]; });
  std::ranges::sort(sound.speakers);
  std::vector<float> stored(sound.channels);
  for (auto frame = sound.samples.begin(); frame != sound.samples.end();) {
    std::copy_n(frame, sound.channels, stored.begin());
    for (const std::size_t source : sources) *frame++ = stored[source];
  }
  return sound;
}

}  // namespace wds::audio
