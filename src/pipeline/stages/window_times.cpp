#include "pipeline/stages/window_times.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "codec/frame_times.hpp"
#include "core/elements.hpp"
#include "core/errors.hpp"
#include "core/field_names.hpp"
#include "core/text.hpp"

namespace wds {
namespace detail {
namespace {

constexpr std::size_t most_windows = 1'000'000;

TimeRange common_range(const std::vector<Recording>& recordings, double tolerance) {
  const Recording& shortest = *std::ranges::min_element(recordings, {}, &Recording::seconds);
  const Recording& longest = *std::ranges::max_element(recordings, {}, &Recording::seconds);
  if (longest.seconds - shortest.seconds > tolerance + time_rounding) {
    throw DataError(cat(quote(longest.field), " lasts ", fixed(longest.seconds, 2), " s and ",
                        quote(shortest.field), " ", fixed(shortest.seconds, 2),
                        " s; check their rates, or raise the tolerance if they do start together"));
  }
  const double start = std::ranges::max_element(recordings, {}, &Recording::start)->start;
  return {std::min(start, shortest.seconds), shortest.seconds};
}

std::vector<TimeRange> ranges_of_sample(const Sample& sample, const TimeRange& common,
                                        const WindowOptions& options) {
  if (!options.ranges) return {common};
  std::vector<TimeRange> ranges = options.ranges(sample);
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const auto [start, end] = ranges[i];
    if (!(start >= 0 && std::max(start, common.start) < std::min(end, common.end) &&
          end <= common.end + options.tolerance)) {
      throw DataError(
          cat("its range ", i, " runs from ", start, " to ", end, " s, and its recordings from ",
              fixed(common.start, 2), " to ", fixed(common.end, 2),
              "; give a start and a later end in seconds, which is at most the tolerance past theirs"));
    }
    ranges[i] = {std::max(start, common.start), std::min(end, common.end)};
  }
  if (ranges.empty() && options.count)
    throw DataError("it names no range to take its windows from; skip such samples, or give no count");
  return ranges;
}

Window window_from(double start, const TimeRange& range, const WindowOptions& options) {
  const double end = start + options.seconds.value_or(range.end);
  return {{start, std::min(end, range.end)}, options.seconds};
}

/// The window that lies at `share` of the way from a range's first possible start to its last.
Window window_in(const TimeRange& range, double share, const std::vector<double>& frame_times,
                 const WindowOptions& options) {
  const double latest = std::max(range.start, range.end - options.seconds.value_or(range.end));
  const auto first = std::lower_bound(frame_times.begin(), frame_times.end(), range.start);
  const auto frames = std::upper_bound(first, frame_times.end(), latest + time_rounding) - first;
  if (frames == 0 || !options.seconds || options.start == WindowStart::beginning)
    return window_from(range.start + share * (latest - range.start), range, options);
  const auto frame = static_cast<std::ptrdiff_t>(share * static_cast<double>(frames));
  return window_from(first[std::min(frame, frames - 1)], range, options);
}

void add_steps(std::vector<PlacedWindow>& windows, const TimeRange& range, std::size_t index, double step,
               const WindowOptions& options) {
  for (std::size_t i = 0;; ++i) {
    const double start = range.start + static_cast<double>(i) * step;
    if (i > 0 && std::max(start, windows.back().window.range.end) >= range.end - time_rounding) return;
    if (windows.size() == most_windows)
      throw UsageError(cat("it would give more than ", most_windows, " windows; take a longer step"));
    windows.push_back({window_from(start, range, options), index});
  }
}

}  // namespace

void check_window_options(const WindowOptions& options) {
  const auto require = [](bool holds, const char* fault) {
    if (!holds) throw UsageError(cat("windows() ", fault));
  };
  const auto is_length = [](std::optional<double> seconds) {
    return !seconds || (*seconds > 0 && *seconds <= 1e6);
  };
  require(options.seconds || options.ranges, "has no length for its windows; give seconds, or ranges");
  require(is_length(options.seconds) && is_length(options.step) && options.tolerance >= 0,
          "needs its seconds and its step above 0 and up to a million, and a tolerance of 0 or more");
  require(options.count.value_or(1) >= 1 && options.count <= most_windows,
          "needs a count from 1 to a million");
  require(!options.step || (options.seconds && !options.count && options.start != WindowStart::spread),
          "takes all windows if it has a step; give it seconds, and no count or start");
  require(options.start != WindowStart::beginning || options.count <= 1 || options.ranges,
          "would give one window several times; let them start at random, or spread them");
}

std::vector<PlacedWindow> place_windows(const Sample& sample, const std::vector<Recording>& recordings,
                                        const std::vector<double>& frame_times, const WindowOptions& options,
                                        Random& random) {
  const std::vector<TimeRange> ranges =
      ranges_of_sample(sample, common_range(recordings, options.tolerance), options);
  std::vector<PlacedWindow> windows;
  if (options.step) {
    for (std::size_t i = 0; i < ranges.size(); ++i) add_steps(windows, ranges[i], i, *options.step, options);
    return windows;
  }
  const std::size_t count = options.count.value_or(ranges.size());
  const bool draws = options.start == WindowStart::random && (options.seconds || count != ranges.size());
  for (std::size_t i = 0; i < count; ++i) {
    // The ranges lie end to end, each with a length of 1, and each window has an equal part of them.
    const double place = (static_cast<double>(i) + (draws ? random.uniform() : 0.5)) *
                         static_cast<double>(ranges.size()) / static_cast<double>(count);
    const std::size_t range = std::min(static_cast<std::size_t>(place), ranges.size() - 1);
    double share = options.start == WindowStart::beginning ? 0 : place - static_cast<double>(range);
    if (options.start == WindowStart::spread)
      share = options.ranges || count == 1 ? 0.5 : static_cast<double>(i) / static_cast<double>(count - 1);
    windows.push_back({window_in(ranges[range], share, frame_times, options), range});
  }
  return windows;
}

}  // namespace detail

std::vector<TimeRange> time_ranges(const Value& value) {
  const auto refuse = [](const std::string& found) {
    throw DataError(cat("ranges of time cannot be read from ", found,
                        R"(; give a list of [start, end] or of {"start": ..., "end": ...}, in seconds)"));
  };
  std::vector<TimeRange> ranges;
  if (value.kind() == Value::Kind::array) {
    const std::vector<double> ends = real_elements(value.array());
    if (!ends.empty() && value.array().shape() != Shape{std::ssize(ends) / 2, 2}) refuse(value.describe());
    for (std::size_t i = 1; i < ends.size(); i += 2) ranges.push_back({ends[i - 1], ends[i]});
    return ranges;
  }
  if (value.kind() != Value::Kind::json || !value.json().is_array()) refuse(value.describe());
  for (const nlohmann::json& entry : value.json()) {
    const nlohmann::json ends = entry.is_object()
                                    ? nlohmann::json::array({entry.value("start", nlohmann::json()),
                                                             entry.value("end", nlohmann::json())})
                                    : entry;
    if (!ends.is_array() || ends.size() != 2 || !ends[0].is_number() || !ends[1].is_number())
      refuse("the entry " + quote(entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
    ranges.push_back({ends[0].get<double>(), ends[1].get<double>()});
  }
  return ranges;
}

RangesOf ranges_in(std::string field) {
  return [field = std::move(field)](const Sample& sample) {
    try {
      return time_ranges(sample[stored_name(sample.fields, field)]);
    } catch (const std::exception&) {
      rethrow_at("field " + quote(field));
    }
  };
}

}  // namespace wds
