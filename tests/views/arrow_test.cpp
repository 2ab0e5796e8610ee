// The Python tests read every Arrow type as pyarrow and Polars export it. This one runs under the sanitizers.

#include "views/arrow_abi.hpp"
#include "views/tables.hpp"

namespace {

/// One batch, sliced to its last three rows: ("0-0", 7), ("0-1", null), ("0-2", 1), ("0-3", 2).
struct Exporter {
  std::array<std::int32_t, 5> offsets{0, 3, 6, 9, 12};
  std::array<std::int16_t, 4> weights{7, -1, 1, 2};
  std::uint8_t valid = 0b1101;
  std::array<const void*, 3> key_buffers{nullptr, offsets.data(), "0-00-10-20-3"};
  std::array<const void*, 2> weight_buffers{&valid, weights.data()};
  std::array<ArrowArray, 2> arrays{{{4, 0, 0, 3, 0, key_buffers.data(), {}, {}, {}, {}},
                                    {4, 1, 0, 2, 0, weight_buffers.data(), {}, {}, {}, {}}}};
  std::array<ArrowSchema, 2> schemas{
      {{"u", "key", {}, 0, 0, {}, {}, {}, {}}, {"s", "weight", {}, 0, 0, {}, {}, {}, {}}}};
  std::array<ArrowArray*, 2> array_children{arrays.data(), &arrays[1]};
  std::array<ArrowSchema*, 2> schema_children{schemas.data(), &schemas[1]};
  bool has_given = false;
  bool fails = false;
  int unreleased = 0;

  template <class Struct>
  static Exporter& of(Struct* own) {
    return *static_cast<Exporter*>(own->private_data);
  }

  template <class Struct>
  static void release(Struct* own) {
    --of(own).unreleased;
    own->release = nullptr;
  }

  static int get_schema(ArrowArrayStream* stream, ArrowSchema* out) {
    ++of(stream).unreleased;
    *out = {"+s", "", {}, 0, 2, of(stream).schema_children.data(), {}, release, &of(stream)};
    return 0;
  }

  static int get_next(ArrowArrayStream* stream, ArrowArray* out) {
    Exporter& self = of(stream);
    *out = {};
    if (std::exchange(self.has_given, true)) return self.fails ? EIO : 0;
    ++self.unreleased;
    *out = {3, 0, 1, 1, 2, self.key_buffers.data(), self.array_children.data(), {}, release, &self};
    return 0;
  }

  Table table() {
    return arrow_table("mine", [this](ArrowArrayStream* out) {
      has_given = false;
      ++unreleased;
      *out = {get_schema, get_next, [](ArrowArrayStream*) { return "the disk is gone"; }, release, this};
    });
  }
};

}  // namespace

TEST_CASE("an Arrow stream is read with its offsets and nulls, and is always released") {
  const Dataset data({4});
  Exporter exporter;
  const Shards pool = Shards(data.paths).with_table(exporter.table(), {.missing = Missing::drop});
  const auto any = [](const Value&) { return true; };
  CHECK(sorted(labels(dataset(pool.where("weight", any).weighted("weight")))) == Keys{"0-2", "0-3", "0-3"});
  CHECK(error_of<DataError>([&] { pool.weighted("weight").count(); }) == Mentions("mine", "'0-1'", "null"));
  CHECK(error_of<UsageError>([&] { pool.balanced("label").count(); }) ==
        Mentions("mine", "no column for 'label'", "key, weight"));
  exporter.schemas[1].format = "tdD";
  CHECK(error_of<UsageError>([&] { pool.balanced("weight").count(); }) ==
        Mentions("'weight'", "'tdD'", "cast"));
  exporter.fails = true;
  CHECK(error_of<DataError>([&] { pool.count(); }) == Mentions("mine", "the disk is gone"));
  CHECK(exporter.unreleased == 0);
}
