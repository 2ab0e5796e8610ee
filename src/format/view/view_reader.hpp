#pragma once

#include <list>

#include "format/index/offsets.hpp"
#include "format/view/view_part.hpp"
#include "wds/core/value.hpp"

namespace wds {

/// Reads a view's part of one shard: which samples come, and which fields they get.
class ViewReader {
 public:
  /// `draw` is as in `draw_order`. For `random` access, it reads as little as it can for each sample.
  ViewReader(Opener& opener, Shard shard, std::uint64_t draw, bool random = false);

  /// Lets a server start on its blocks. Never waits.
  void prepare();

  /// The first call also checks, by the shard's `offsets`, that the view is not stale.
  const ViewOrder& order(OffsetTable& offsets);
  Weights weights(OffsetTable& offsets);

  /// The fields that the view adds to the sample with that stored number. Messages name it by `key`.
  Fields fields_of(std::uint64_t number, const std::string& key = {});

 private:
  struct FieldSource {
    const AddedFields& added;
    BlockReader block;
    std::optional<std::string> whole{};
  };

  std::string read(FieldSource& source, std::uint64_t offset, std::uint64_t size);

  Opener& opener_;
  Shard shard_;
  const ViewPart& part_;
  std::uint64_t draw_;
  bool random_;
  BlockReader weights_;
  std::list<FieldSource> fields_;
  std::shared_ptr<const ViewOrder> order_;
};

/// The hashes of a shard's keys, by the numbers that its `begin` and `end` use. The shard must have offsets.
std::vector<std::uint64_t> key_hashes_of(Opener& opener, const Shard& shard, std::uint64_t draw);

}  // namespace wds
