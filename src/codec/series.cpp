// Windows of arrays that have a row for each moment.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codec/formats.hpp"
#include "codec/frame_times.hpp"
#include "core/elements.hpp"
#include "core/errors.hpp"
#include "core/field_names.hpp"
#include "core/text.hpp"
#include "wds/codec/decoder.hpp"

namespace wds {
namespace {

std::size_t rows_in_series(const Value& value) {
  if (value.kind() == Value::Kind::named && !value.named().empty()) {
    const std::size_t rows = rows_in_series(value.named().begin()->value);
    for (const auto& [name, own] : value.named()) {
      if (rows_in_series(own) == rows) continue;
      throw DataError(cat("its array ", quote(name), " has ", rows_in_series(own), " rows and the first has ",
                          rows, "; make them fields of their own in a map"));
    }
    return rows;
  }
  if (value.kind() != Value::Kind::array || value.array().shape().empty())
    throw UsageError(cat("it is ", value.describe(), ", not an array with rows; make one in a map"));
  if (value.array().shape()[0] == 0) throw DataError("it has no rows; replace it, or skip such samples");
  return value.array().shape()[0];
}

Value rows_of_series(const Value& value, const std::vector<std::size_t>& rows, const Limits& limits) {
  if (value.kind() == Value::Kind::named) {
    Fields named;
    for (const auto& [name, own] : value.named()) named.set(name, rows_of_series(own, rows, limits));
    return named;
  }
  const Array& all = value.array();
  Shape shape = all.shape();
  const std::size_t width = all.bytes().size() / std::exchange(shape[0], std::ssize(rows));
  checked_size(all.dtype(), shape, limits);
  Array taken(all.dtype(), shape);
  std::byte* out = taken.bytes().data();
  for (const std::size_t row : rows) out = std::copy_n(all.bytes().data() + row * width, width, out);
  return taken;
}

std::vector<double> stored_times(const Field& field) {
  const Array& array = field.value.array();
  std::vector<double> times = real_elements(array);
  const bool ascend = std::ranges::all_of(times, [](double time) { return std::isfinite(time); }) &&
                      std::is_sorted(times.begin(), times.end());
  if (times.empty() || !ascend || std::abs(times[0]) > 1) {
    throw DataError(cat("the times in ", quote(field.name),
                        " must ascend from about 0; make them seconds since the start in a map"));
  }
  return times;
}

/// When each of so many rows begins.
std::vector<double> times_of_rows(std::size_t rows, const SeriesOptions& options,
                                  const std::vector<Recording>& videos, const Fields& sample) {
  if (options.rate) {
    std::vector<double> times(rows);
    for (std::size_t row = 0; row < rows; ++row) times[row] = static_cast<double>(row) / *options.rate;
    for (const Recording& video : videos) {
      if (video.times.size() != rows || std::abs(video.times.back() - times.back()) < 1 / *options.rate)
        continue;
      throw DataError(cat("it has a row for each frame of ", quote(video.field), ", whose rate is ",
                          fixed(static_cast<double>(rows) / video.seconds, 2), " and not ", *options.rate,
                          "; give series() no rate, so that it follows the frames"));
    }
    return times;
  }
  const std::string named = options.times.empty() ? "" : stored_name(sample, options.times);
  std::vector<std::string> others;
  for (const Recording& video : videos) {
    if (video.times.empty() || (!named.empty() && video.field != named)) continue;
    if (video.times.size() == rows) return video.times;
    others.push_back(cat(quote(video.field), " has ", video.times.size(), " frames"));
  }
  if (others.empty() && named.empty())
    throw UsageError(
        "the window has no video whose frames its rows could follow; give series() a rate, or times");
  if (others.empty()) {
    std::vector<double> times = stored_times({named, sample[named]});
    if (times.size() == rows) return times;
    others.push_back(cat(quote(named), " has ", times.size(), " times"));
  }
  throw DataError(cat("it has ", rows, " rows, but ", join(others, " and "),
                      "; if its rows have a rate or times of their own, give those to series()"));
}

class Series {
 public:
  Series(Field field, std::vector<double> times, const SeriesOptions& options)
      : field_(std::move(field)), times_(std::move(times)), count_(options.count) {
    std::vector<double> steps(times_.size());
    std::adjacent_difference(times_.begin(), times_.end(), steps.begin());
    const auto middle = steps.begin() + std::ssize(steps) / 2;
    if (steps.size() > 1) std::nth_element(steps.begin() + 1, middle, steps.end());
    step_ = options.rate ? 1 / *options.rate : steps.size() > 1 ? *middle : 1;
    if (step_ <= 0) throw DataError("most of its rows have the time of the row before; give finer times");
    // Stored times are rounded, so a step that is near the mean is better known by the mean.
    const double mean = (times_.back() - times_[0]) / std::max(1.0, static_cast<double>(times_.size()) - 1);
    if (std::abs(mean - step_) < step_ / 10) step_ = mean;
  }

  Recording recording() const {
    return {field_.name, times_.back() + step_, times_, times_[0] > step_ / 2 ? times_[0] : 0};
  }

  void read(const Window& window, const Limits& limits, Fields& fields) const {
    std::vector<std::size_t> rows = count_ ? evenly(window, *count_) : all_in(window, limits);
    const std::size_t last = last_frame_in(times_, window.range);
    const auto real = std::ranges::count_if(rows, [&](std::size_t row) { return row <= last; });
    std::vector<double> times;
    times.reserve(rows.size());
    for (std::size_t& row : rows) times.push_back(times_[row = std::min(row, last)]);
    fields.set(field_.name, rows_of_series(field_.value, rows, limits));
    fields.set(field_.name + ".times", Array::of(times));
    fields.set(field_.name + ".length", real);
  }

 private:
  // These give numbers past the last row where the window has to be padded.

  std::vector<std::size_t> evenly(const Window& window, int count) const {
    std::vector<std::size_t> rows;
    for (int i = 0; i < count; ++i) {
      const double time = window.range.start + i * window.seconds() / count;
      rows.push_back(i > 0 && time >= window.range.end ? times_.size() : frame_at(times_, time));
    }
    return rows;
  }

  std::vector<std::size_t> all_in(const Window& window, const Limits& limits) const {
    // With this margin, which no usual length hits exactly, jitter does not change the number of rows.
    constexpr double margin = 0.382;
    const std::size_t first = frame_at(times_, window.range.start);
    const double end = times_[first] + window.seconds() - margin * step_;
    const auto begin = times_.begin() + static_cast<std::ptrdiff_t>(first);
    const double stored = static_cast<double>(std::lower_bound(begin + 1, times_.end(), end) - begin);
    const double beyond = std::max(0.0, std::floor((end - times_.back()) / step_));
    const auto count = static_cast<std::int64_t>(std::min(stored + beyond, 1e15));
    std::vector<std::size_t> rows(checked_size(DType::uint64, {count}, limits) / sizeof(std::uint64_t));
    std::iota(rows.begin(), rows.end(), first);
    return rows;
  }

  Field field_;
  std::vector<double> times_;
  std::optional<int> count_;
  double step_ = 1;  // The usual time from one row to the next.
};

}  // namespace

Decoder series(std::string_view field, const SeriesOptions& options) {
  if (options.rate && (!(*options.rate > 0) || !std::isfinite(*options.rate) || !options.times.empty()))
    throw UsageError("series() takes either a rate above 0 or the name of a field with times");
  if (options.count.value_or(1) < 1)
    throw UsageError("series() cannot take no rows; give a count of 1 or more");
  Decoder made = decoder(field, {});
  made.name = cat("series(", field, options.rate ? cat(", rate ", *options.rate) : "",
                  options.times.empty() ? "" : ", times " + options.times,
                  options.count ? cat(", ", *options.count, " rows") : "", ")");
  made.decode = nullptr;
  made.required = true;
  made.needs_videos = true;
  made.open = [options](const Fields& own, const std::vector<Recording>& videos,
                        const DecodeContext& context) {
    std::vector<Series> all;
    Timeline timeline;
    for (const Field& one : own) {
      try {
        all.emplace_back(one, times_of_rows(rows_in_series(one.value), options, videos, *context.sample),
                         options);
      } catch (const std::exception&) {
        rethrow_at("field " + quote(one.name));
      }
      timeline.recordings.push_back(all.back().recording());
    }
    timeline.read = [all = std::move(all)](const Window& window, DecodeContext& reading) {
      Fields fields;
      for (const Series& one : all) one.read(window, reading.limits, fields);
      return fields;
    };
    return timeline;
  };
  return made;
}

}  // namespace wds
