#pragma once

#include <array>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codec/sound.hpp"
#include "core/shared_library.hpp"
#include "core/support_list.hpp"
#include "wds/codec/decoder.hpp"

/// What libwds asks of FFmpeg, without FFmpeg's types. Their layouts differ between major versions, so the
/// code in the folder `versioned` is compiled once for each, and one of those is chosen at run time.
namespace wds::ffmpeg {

/// Stands for a timestamp that the file does not give.
inline constexpr std::int64_t no_timestamp = std::numeric_limits<std::int64_t>::min();

struct Packet {
  std::int64_t pts;  ///< When its frame is shown.
  std::int64_t dts;  ///< When it is decoded.
  std::int64_t duration;
  bool is_keyframe;
  bool is_hidden;  ///< By an edit list, or because its frame only serves to predict others.
};

/// A decoded frame. It lasts only for the call that gets it.
struct Frame {
  std::int64_t pts;
  int width;
  int height;
  bool is_deep;  ///< Whether it has more than 8 bits.
};

/// Memory for pixels of 1, 3 or 4 channels.
struct Rows {
  std::uint8_t* data;
  std::size_t stride;
  int width;
  int height;
  int channels;
  bool is_deep;  ///< Whether each channel has 16 bits rather than 8.
};

/// The main video track of a file in memory, with its decoder. It is used on one thread.
class VideoTrack {
 public:
  using UseFrame = std::function<void(const Frame&)>;

  virtual ~VideoTrack() = default;

  /// FFmpeg's names, such as "avi" and "h264".
  virtual std::string_view container() const = 0;
  virtual std::string_view codec() const = 0;

  virtual const std::vector<Packet>& packets() const = 0;
  virtual double seconds(std::int64_t timestamp) const = 0;
  virtual std::optional<std::array<std::int32_t, 9>> display_matrix() const = 0;

  /// Tells the decoder by how many frames the order of showing may differ from that of decoding.
  virtual void set_reordering(int frames) = 0;

  /// Decodes a packet, and calls `use` for each frame that comes out. With `only_if_reference`, it skips a
  /// packet on which no other depends.
  virtual void decode(std::size_t packet, bool only_if_reference, const UseFrame& use) = 0;

  /// Gives the frames that the decoder holds back. It can then go on at any keyframe.
  virtual void drain(const UseFrame& use) = 0;

  /// Decodes from the start until about so many frames have come out, with those that an edit list hides. The
  /// decoder can then go on at any keyframe.
  virtual std::vector<Frame> first_frames(std::size_t count) = 0;

  /// Whether the stream, as far as it was decoded, allows for frames that are shown in another order.
  virtual bool may_reorder() = 0;

  /// The first error that the decoder has logged without failing, since this was last called.
  virtual std::string take_complaint() = 0;

  /// Converts the frame that `use` has just been given. All calls must ask for the same kind of rows.
  virtual void convert_frame(const Rows& target) = 0;

  /// The message for a file that is damaged in that way.
  virtual std::string damage(const std::string& cause) const = 0;
};

/// An installation of FFmpeg that is loaded. Its readers throw `DataError` for a damaged file.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Such as "FFmpeg 7.1.1".
  virtual std::string name() const = 0;
  virtual std::filesystem::path path() const = 0;

  /// Whether it decodes the codec of that name, such as "hevc", in software.
  virtual bool can_decode(const char* codec) const = 0;

  /// Null if the file has no video track.
  virtual std::unique_ptr<VideoTrack> open_video(std::string_view file,
                                                 const DecodeContext& context) const = 0;

  /// As `audio::read_with_ffmpeg` and `audio::remix_with_ffmpeg`.
  virtual std::optional<audio::Sound> read_sound(std::string_view file, const DecodeContext& context,
                                                 bool fills_gaps) const = 0;
  virtual audio::Sound remix(const audio::Sound& sound, int channels, const Limits& limits) const = 0;
};

/// A major version of FFmpeg whose headers this build had.
struct Version {
  int major;
  std::vector<std::string> files;  ///< As in `LibraryVersion`.
  /// Takes the loaded files. Throws `UsageError` if they are of a minor version that is not safe.
  const Backend& (*open)(const std::vector<SharedLibrary>& files);
};

/// The newest comes first. The build writes this function.
std::vector<Version> versions();

/// Loads FFmpeg at the first call. Throws a `UsageError` that starts with `purpose` if there is none to use.
const Backend& backend(std::string_view purpose);

/// The message for a loaded FFmpeg that cannot decode `what`.
std::string lacks_decoder(std::string_view what);

/// Asks FFmpeg about each codec, for `format_support`.
void add_codecs(SupportList& list, const std::string& group, std::string_view purpose,
                const std::vector<std::string>& codecs);

}  // namespace wds::ffmpeg
