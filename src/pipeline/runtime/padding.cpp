#include "pipeline/runtime/padding.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/runtime/resources.hpp"
#include "wds/pipeline/adapters.hpp"

namespace wds::detail {
namespace {

bool is_present(const Item& item) { return item.status == Item::Status::present; }

/// Later maps may write into the copy, so it shares nothing.
Item padding_like(Item item, Unit unit) {
  if (unit == Unit::shard) return item;
  (unit == Unit::sample ? unshare<Sample> : unshare<Batch>)(item);
  mark_padding(item, unit);
  return item;
}

std::optional<Item> first_present(Input& input) try {
  constexpr int hopeless = 1'000'000;
  for (int seen = 0; seen < hopeless; ++seen) {
    std::optional<Item> item = input.next(Access::in_order);
    if (!item || is_present(*item)) return item;
  }
  return std::nullopt;
} catch (const EmptyStream&) {
  return std::nullopt;
}

}  // namespace

void PaddingRun::note(const Item& item, const Node& stage) {
  constexpr unsigned hopeless = 300;
  if (!is_present(item)) return;
  length_ = item.real_samples == 0 ? length_ + 1 : 0;
  if (length_ < hopeless + stage.facts.partition.streams || !stage.input_facts().endless()) return;
  throw EmptyStream(
      cat("a stream gives ", stage.stage->name(stage.facts),
          " nothing but padding, since its source has fewer samples than there are streams; use "
          "fewer streams or workers, or resample that source"));
}

void reconcile_padding(Item& item, Unit unit) {
  if (item.real_samples == 0) {
    mark_padding(item, unit);
  } else if (unit == Unit::sample) {
    item.real_samples = item.as<Sample>().padding ? 0 : 1;
  } else if (unit == Unit::batch && item.as<Batch>().size() > 0) {
    item.real_samples = static_cast<std::uint32_t>(item.as<Batch>().real_size());
  }
  set_weight(item, unit);
}

double weight_of(const Item& item) {
  return item.row_weight > 0 || item.real_samples == 0 ? item.row_weight * item.real_samples : 1;
}

void set_weight(Item& item, Unit unit) {
  if (unit == Unit::batch && (item.row_weight > 0 || item.real_samples == 0))
    item.as<Batch>().weight = weight_of(item);
}

void mark_padding(Item& item, Unit unit) {
  item.real_samples = 0;
  item.further_samples = 0;
  if (unit == Unit::sample) item.as<Sample>().padding = true;
  if (unit == Unit::batch) item.as<Batch>().mask.assign(item.as<Batch>().size(), false);
  set_weight(item, unit);
}

class SpareItems::Copies final : public Cursor {
 public:
  Copies(Recording& recording, Unit unit) : recording_(recording), unit_(unit) {}

  std::optional<Item> next(Access /*access*/) override {
    constexpr std::size_t most = 4096;
    auto& [items, input] = recording_;
    if (given_ == items.size() && input && items.size() < most) {
      if (std::optional<Item> item = first_present(*input)) items.push_back(std::move(*item));
    }
    if (given_ == items.size()) return std::nullopt;
    return padding_like(items[given_++], unit_);
  }

  // One spare is as good as another.
  std::uint64_t seek(std::uint64_t target, Access /*access*/) override { return target; }

 private:
  Recording& recording_;
  Unit unit_;
  std::size_t given_ = 0;
};

std::unique_ptr<Cursor> SpareItems::open(const Node& node, const Scope& scope) {
  const auto [entry, is_new] = recordings_.try_emplace({&node, scope.stream, scope.epoch});
  Recording& recording = entry->second;
  if (is_new) {
    Scope real = scope;
    real.spares = nullptr;
    real.probe_inputs = &probe_inputs_;
    if (std::optional<Item> first = first_present(recording.input.emplace(node, real)))
      recording.items.push_back(std::move(*first));
  }
  if (!recording.items.empty() && recording.items[0].wraps_other) return node.stage->open(node, scope);
  return std::make_unique<Copies>(recording, node.facts.unit);
}

void SpareItems::stop_reading() {
  for (auto& [key, recording] : recordings_) recording.input.reset();
  probe_inputs_.clear();
}

Item GapFiller::make_padding() {
  Scope probe = scope_.probe();
  probe.saved = nullptr;
  probe.changes = nullptr;  // The gap may be all that is left of a source that has been removed.
  probe.part = 0;
  probe.need = nullptr;
  probe.spares = &spares_;
  const unsigned streams = scope_.world_size * scope_.workers;
  for (; empty_streams_ < streams; ++empty_streams_) {
    const unsigned stream = (scope_.rank * scope_.workers + scope_.worker + empty_streams_) % streams;
    probe.rank = stream / scope_.workers;
    probe.worker = stream % scope_.workers;
    Input items(source_, probe);
    std::optional<Item> item = first_present(items);
    spares_.stop_reading();
    if (item) return std::move(*item);
  }
  throw DataError(
      "every sample was skipped, so there is nothing to pad the steps with; see the warnings, and mend the "
      "data");
}

void GapFiller::fill(Item& gap, const Item* neighbour) {
  const Unit unit = source_.facts.unit;
  const bool can_copy = neighbour != nullptr && unit != Unit::other && !neighbour->wraps_other;
  const Item padding = can_copy ? padding_like(*neighbour, unit) : make_padding();
  gap.value = padding.value;
  gap.wraps_other = padding.wraps_other;
  gap.row_weight = padding.row_weight;
  gap.status = Item::Status::present;
  gap.real_samples = 0;
  gap.missing_rows = nullptr;
  gap.kept_rows = padding.kept_rows;
}

void GapFiller::fill_all(std::vector<Item>& parts) {
  if (!source_.facts.pads_gaps) return;
  const auto good = std::find_if(parts.begin(), parts.end(), is_present);
  const Item* neighbour = good == parts.end() ? nullptr : &*good;
  for (Item& part : parts) {
    if (!is_present(part)) fill(part, neighbour);
  }
}

std::shared_ptr<const std::vector<bool>> GapFiller::remove_padding(std::vector<Item>& parts) {
  if (std::ranges::all_of(parts, is_real)) return nullptr;
  std::vector<bool> kept(parts.size());
  std::transform(parts.begin(), parts.end(), kept.begin(), is_real);
  if (std::ranges::none_of(parts, is_real)) {
    const std::size_t stand_in = (std::ranges::find_if(parts, is_present) - parts.begin()) % parts.size();
    if (!is_present(parts[stand_in])) fill(parts[stand_in]);
    kept[stand_in] = true;
  }
  std::vector<Item> rows;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (kept[i]) rows.push_back(std::move(parts[i]));
  }
  parts = std::move(rows);
  return std::make_shared<const std::vector<bool>>(std::move(kept));
}

Item GapFiller::group(std::vector<Item> parts, const Node& batching) {
  Item group{.seed = Random::key(parts.front().seed, parts.size()), .real_samples = 0};
  group.is_new_loss = std::ranges::any_of(parts, &Item::is_new_loss);
  const bool keeps_padding =
      (batching.demand.parting() == Parting::with_mask && std::ranges::none_of(parts, &Item::wraps_other)) ||
      (batching.demand.parting() == Parting::none && scope_.resources->options.pad_batches);
  if (keeps_padding) {
    fill_all(parts);
  } else if (source_.facts.pads_gaps) {
    group.kept_rows = remove_padding(parts);
  }
  std::vector<std::size_t> missing;
  bool has_incomplete_part = false;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (is_present(parts[i])) group.real_samples += parts[i].real_samples;
    if (is_real(parts[i])) group.further_samples += parts[i].further_samples;
    if (!is_present(parts[i])) missing.push_back(i);
    group.wraps_other = group.wraps_other || parts[i].wraps_other;
    has_incomplete_part = has_incomplete_part || parts[i].missing_rows;
  }
  if (!missing.empty() || has_incomplete_part) {
    group.missing_rows = std::make_shared<const std::vector<std::size_t>>(std::move(missing));
    std::erase_if(parts, std::not_fn(is_present));
  }
  if (parts.empty()) group.status = Item::Status::gap;
  if (!parts.empty()) group.memory = parts.size() * memory_of(parts.back(), source_.facts.unit);
  group.put(std::move(parts));
  return group;
}

}  // namespace wds::detail
