#pragma once

#include <functional>

#include "format/shard_relations.hpp"
#include "format/view/view_data.hpp"
#include "wds/core/error.hpp"

namespace wds {

/// The weight of each stored sample of a shard. Those above 0 are the view's members.
using Weights = std::vector<float>;

/// Fields that a view adds to the samples of a shard, in the form of `encode_added_fields`.
struct AddedFields {
  ViewBlock block{};
  /// If set, it makes those bytes when the shard is opened, and there is no block. A field with no name
  /// then says why its sample is bad.
  std::function<std::string(Opener&, const Shard&)> make{};
};

/// What a view takes of one shard. Its numbers are enough to split a pass, so only a reader needs its blocks.
struct ViewPart {
  std::uint64_t stored = 0;    ///< The samples in the shard.
  std::uint64_t contents = 0;  ///< The `digest_of` their offsets and keys.
  std::uint64_t members = 0;
  std::uint64_t length = 0;  ///< How many samples it gives in each pass.
  /// How often a pass goes through the shard. Each sweep takes a sample once at most.
  std::uint64_t sweeps = 1;
  ViewBlock weights{};
  std::vector<AddedFields> fields{};  ///< Later ones replace earlier ones.
  bool ignores_weights = false;       ///< Each member comes once, whatever its weight.

  /// Whether any member's weight is not 1, so that passes may differ.
  bool has_weights() const { return weights.size > (stored + 7) / 8; }
};

/// The most samples that a view may take of one shard, repeats included. Reading needs 12 bytes for each.
inline constexpr std::uint64_t longest_view_part = 100'000'000;

/// Makes the parts of a view, shard after shard.
class ViewPartWriter {
 public:
  explicit ViewPartWriter(const std::string& view_name) : data_(std::make_shared<ViewData>(view_name)) {}

  /// `fields` may be empty.
  ViewPart add(const Shard& shard, std::uint64_t contents, const Weights& weights,
               std::string_view fields = {});

  /// The length of all parts so far.
  std::uint64_t length() const { return length_; }

 private:
  std::shared_ptr<ViewData> data_;
  std::uint64_t length_ = 0;
  std::uint64_t carry_ = std::uint64_t{1} << 31U;  // What rounding has left over, in 32 fractional bits.
};

/// The weights that a part's block holds.
Weights read_weights(const ViewPart& part, BlockReader& block);

/// The samples of one pass. `draw` decides which ones get the fraction of their weight, and where repeats
/// lie.
ViewOrder draw_order(const ViewPart& part, const Weights& weights, std::uint64_t draw);

/// The shard with all that its view takes of it in one piece: a whole pass, or else each member once.
Shard pass_of(Shard shard);
Shard members_of(Shard shard);

/// Joins the `Record` of names and contents that each stored sample has, so that one can be read alone.
std::string encode_added_fields(const std::vector<std::string>& records);

/// A shard is no longer the one that its view was made of.
class StaleView : public DataError {
 public:
  using DataError::DataError;
};

[[noreturn]] void fail_stale_view(const Shard& shard, const std::string& finding);

}  // namespace wds
