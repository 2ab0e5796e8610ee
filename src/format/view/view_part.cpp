#include "format/view/view_part.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/random.hpp"

namespace wds {
namespace {

/// Weights are summed as whole numbers with 32 fractional bits, so that all machines agree.
constexpr std::uint64_t fixed_one = std::uint64_t{1} << 32U;

std::uint64_t fixed_point(float weight) { return static_cast<std::uint64_t>(std::ldexp(double{weight}, 32)); }

std::size_t bitmap_size(std::uint64_t samples) { return (samples + 7) / 8; }

/// How often each sample comes. The fractions are laid end to end around a circle, and those that are hit by
/// steps of 1 from a random start get one more. Equal fractions lie together, so that a class of a balanced
/// view gets its share to within two samples.
std::vector<std::uint32_t> draw_times(const ViewPart& part, const Weights& weights, Random& random) {
  struct Fraction {
    std::pair<std::uint64_t, std::uint64_t> place;
    std::uint32_t number;
  };
  std::vector<std::uint32_t> times(weights.size());
  std::vector<Fraction> fractions;
  std::uint64_t total = 0;
  const std::uint64_t salt = random.bits();
  for (std::uint32_t number = 0; number < weights.size(); ++number) {
    const std::uint64_t weight = fixed_point(weights[number]);
    total += weight;
    times[number] = static_cast<std::uint32_t>(weight / fixed_one);
    if (weight % fixed_one != 0) fractions.push_back({{Random::key(salt, weight), random.bits()}, number});
  }
  if (fractions.empty()) return times;
  std::ranges::sort(fractions, {}, &Fraction::place);

  // Where the length was rounded up, the steps would go round more than once. So they then choose the
  // samples that do not get one more.
  const bool is_rounded_up = part.length > total / fixed_one;
  const auto arc_of = [&](const Fraction& fraction) {
    const std::uint64_t own = fixed_point(weights[fraction.number]) % fixed_one;
    return is_rounded_up ? fixed_one - own : own;
  };
  std::uint64_t circle = 0;
  for (const Fraction& fraction : fractions) circle += arc_of(fraction);
  std::vector<std::uint64_t> hits(circle / fixed_one);
  std::uint64_t at = random.below(circle);
  for (std::uint64_t& hit : hits) hit = (at += fixed_one) % circle;
  std::ranges::sort(hits);
  auto hit = hits.begin();
  std::uint64_t passed = 0;
  for (const Fraction& fraction : fractions) {
    passed += arc_of(fraction);
    const bool is_hit = hit != hits.end() && *hit < passed;
    if (is_hit) ++hit;
    if (is_hit != is_rounded_up) ++times[fraction.number];
  }
  return times;
}

}  // namespace

ViewPart ViewPartWriter::add(const Shard& shard, std::uint64_t contents, const Weights& weights,
                             std::string_view fields) {
  ViewPart part{.stored = weights.size(), .contents = contents};
  std::string block(bitmap_size(weights.size()), '\0');
  Weights of_members;
  for (std::size_t number = 0; number < weights.size(); ++number) {
    const float weight = weights[number];
    if (weight == 0) continue;
    if (weight <= longest_view_part) carry_ += fixed_point(weight);
    if (weight > longest_view_part || carry_ / fixed_one > longest_view_part) {
      throw UsageError(cat(data_->name, ": it takes more than ", longest_view_part, " samples of ",
                           shown(shard.url),
                           ", which is the limit; a weight is the times that a sample comes "
                           "in each pass, so scale the weights to a mean of about 1"));
    }
    block[number / 8] = static_cast<char>(static_cast<unsigned char>(block[number / 8]) | 1U << number % 8);
    of_members.push_back(weight);
    part.sweeps = std::max(part.sweeps, static_cast<std::uint64_t>(std::ceil(weight)));
  }
  part.members = of_members.size();
  part.length = carry_ / fixed_one;
  carry_ %= fixed_one;
  length_ += part.length;
  if (std::ranges::count(of_members, 1.0F) != std::ssize(of_members))
    block.append(reinterpret_cast<const char*>(of_members.data()), of_members.size() * sizeof(float));
  part.weights = append_block(data_, block);
  if (!fields.empty()) part.fields.push_back({append_block(data_, fields)});
  return part;
}

Weights read_weights(const ViewPart& part, BlockReader& block) {
  const std::string bytes = block.whole();
  const std::size_t bitmap = bitmap_size(part.stored);
  const bool has_weights = bytes.size() != bitmap;
  if (has_weights && bytes.size() != bitmap + part.members * sizeof(float)) block.fail_damaged();
  Weights weights(part.stored);
  std::uint64_t members = 0;
  std::uint64_t total = 0;
  for (std::size_t number = 0; number < weights.size(); ++number) {
    if ((static_cast<unsigned char>(bytes[number / 8]) >> number % 8 & 1U) == 0) continue;
    if (members == part.members) block.fail_damaged();
    float& weight = weights[number] = 1;
    if (has_weights) std::memcpy(&weight, &bytes[bitmap + members * sizeof weight], sizeof weight);
    if (!(weight > 0 && double{weight} <= static_cast<double>(part.sweeps))) block.fail_damaged();
    total += fixed_point(weight);
    if (total / fixed_one > part.length) block.fail_damaged();
    ++members;
  }
  if (members != part.members || part.length > (total + fixed_one - 1) / fixed_one) block.fail_damaged();
  return weights;
}

ViewOrder draw_order(const ViewPart& part, const Weights& weights, std::uint64_t draw) {
  if (part.ignores_weights || !part.has_weights()) {
    ViewOrder members;
    for (std::uint32_t number = 0; number < weights.size(); ++number) {
      if (weights[number] > 0) members.push_back(number);
    }
    return members;
  }
  Random random(Random::key(draw, part.contents));
  const std::vector<std::uint32_t> times = draw_times(part, weights, random);
  std::vector<std::uint64_t> places;
  places.reserve(part.length);
  for (std::uint32_t number = 0; number < times.size(); ++number) {
    // The sweeps that take a sample are evenly spaced, from a random start, so each is a fair part of the
    // pass.
    const std::uint64_t start = times[number] > 0 && part.sweeps > 1 ? random.below(part.sweeps) : 0;
    for (std::uint64_t time = 0; time < times[number]; ++time)
      places.push_back((time * part.sweeps + start) / times[number] << 32U | number);
  }
  if (part.sweeps > 1) std::ranges::sort(places);
  ViewOrder order(places.size());
  std::ranges::transform(places, order.begin(),
                         [](std::uint64_t place) { return static_cast<std::uint32_t>(place); });
  return order;
}

Shard pass_of(Shard shard) {
  shard.begin = 0;
  shard.end = view_of(shard)->length;
  return shard;
}

Shard members_of(Shard shard) {
  const auto part = std::make_shared<ViewPart>(*view_of(shard));
  part->ignores_weights = true;
  shard.begin = 0;
  shard.end = part->members;
  own_ties(shard).view = part;
  return shard;
}

std::string encode_added_fields(const std::vector<std::string>& records) {
  Record starts;
  std::uint64_t at = (records.size() + 1) * sizeof at;
  for (const std::string& record : records) starts.add(std::exchange(at, at + record.size()));
  return starts.add(at).bytes() + join(records, "");
}

void fail_stale_view(const Shard& shard, const std::string& finding) {
  throw StaleView(cat(view_of(shard)->weights.data->name, ": the view is stale, since ", shown(shard.url),
                      " ", finding, "; restore that shard, or make the view again"));
}

}  // namespace wds
