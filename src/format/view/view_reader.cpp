#include "format/view/view_reader.hpp"

#include "format/tar/sample_parser.hpp"
#include "io/url.hpp"

namespace wds {

ViewReader::ViewReader(Opener& opener, Shard shard, std::uint64_t draw, bool random)
    : opener_(opener),
      shard_(std::move(shard)),
      part_(*view_of(shard_)),
      draw_(draw),
      random_(random),
      weights_(opener, part_.weights) {
  for (const AddedFields& added : part_.fields) fields_.push_back({added, BlockReader(opener, added.block)});
}

void ViewReader::prepare() {
  weights_.prepare();
  for (FieldSource& source : fields_) source.block.prepare();
}

Weights ViewReader::weights(OffsetTable& offsets) {
  if (const std::exception_ptr failure = scan_failure_of(shard_)) std::rethrow_exception(failure);
  // An index names the contents, so those were compared when the shards were listed.
  if (!has_own_index(shard_) && digest_of(offsets.all()) != part_.contents)
    fail_stale_view(shard_, "holds other samples now");
  return read_weights(part_, weights_);
}

const ViewOrder& ViewReader::order(OffsetTable& offsets) {
  ViewData& data = *part_.weights.data;
  if (!order_ && random_) order_ = data.recall(part_.weights.offset, draw_);
  if (!order_) {
    order_ = std::make_shared<const ViewOrder>(draw_order(part_, weights(offsets), draw_));
    if (random_) data.remember(part_.weights.offset, draw_, order_);
  }
  return *order_;
}

std::string ViewReader::read(FieldSource& source, std::uint64_t offset, std::uint64_t size) {
  if (random_ && !source.added.make) return source.block.part(offset, size);
  if (!source.whole)
    source.whole = source.added.make ? source.added.make(opener_, shard_) : source.block.whole();
  if (offset > source.whole->size()) source.block.fail_damaged();
  return source.whole->substr(offset, size);
}

Fields ViewReader::fields_of(std::uint64_t number, const std::string& key) {
  Fields fields;
  for (FieldSource& source : fields_) {
    Record ends(read(source, number * sizeof number, 2 * sizeof number));
    const std::uint64_t begin = ends.take_number();
    for (Record record(read(source, begin, ends.take_number() - begin)); !record.is_used_up();) {
      std::string name(record.take_text());
      if (name.empty()) {
        throw BadSample(cat(shown(shard_.url), ", sample ", key.empty() ? cat("number ", number) : quote(key),
                            ", in ", printable(record.take_text())));
      }
      fields.set(std::move(name), Bytes::copy_of(record.take_text()));
    }
  }
  return fields;
}

std::vector<std::uint64_t> key_hashes_of(Opener& opener, const Shard& shard, std::uint64_t draw) {
  OffsetTable offsets(opener, shard);
  if (view_of(shard) == nullptr) return offsets.key_hashes();
  std::vector<std::uint64_t> hashes;
  ViewReader view(opener, shard, draw);
  for (const std::uint32_t number : view.order(offsets)) hashes.push_back(offsets.all().at(number).key_hash);
  return hashes;
}

}  // namespace wds
