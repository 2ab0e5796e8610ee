#include "core/common_type.hpp"
#include "core/packed_row.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/core/sample.hpp"

namespace wds {
namespace {

bool stackable(const Value& a, const Value& b) {
  const auto is_listed = [](const Value& own) {
    return own.kind() == Value::Kind::list || own.kind() == Value::Kind::object ||
           own.kind() == Value::Kind::numpy;
  };
  if (a.kind() != b.kind()) return is_listed(a) && is_listed(b);
  return a.kind() != Value::Kind::array ||
         (a.array().dtype() == b.array().dtype() && a.array().shape() == b.array().shape());
}

/// The offsets of a packed row have an entry for each document, so a batch lists them.
bool is_offsets(const Field& field, const Fields& sample) {
  constexpr std::string_view ending = ".offsets";
  const std::string_view name = field.name;
  return name.ends_with(ending) && field.value.kind() == Value::Kind::array &&
         field.value.array().dtype() == DType::int32 &&
         sample.contains(name.substr(0, name.size() - ending.size()));
}

const char* advice_on_mismatch(const Value& a, const Value& b) {
  if (a.kind() == Value::Kind::none || b.kind() == Value::Kind::none)
    return "give the missing value a default in a map, or leave such samples out with select()";
  if (a.kind() != b.kind() || a.array().dtype() != b.array().dtype())
    return "convert them to one type in a map";
  return a.array().shape().size() < 2 && b.array().shape().size() < 2
             ? "make them equally long, as packed() does, or pass a Padding to batched()"
             : "crop or resize it to one shape first, or pass a Padding to batched()";
}

void require_match(std::vector<Sample>& samples, const Sample& other) {
  const Sample& first = samples.front();
  const auto refuse = [&](const std::string& difference, const char* way_on) {
    throw DataError(
        cat("cannot batch (", first.place(), ") with (", other.place(), "): ", difference, "; ", way_on));
  };
  const auto refuse_fields = [&] {
    refuse(printable(cat("one has the fields ", join(first.fields.names()), " and the other ",
                         join(other.fields.names()))),
           "choose the fields with fields()");
  };
  if (first.fields.size() != other.fields.size()) refuse_fields();
  for (const Field& field : first.fields) {
    const Value* value = other.fields.find(field.name);
    if (value == nullptr) return refuse_fields();
    if (stackable(field.value, *value) || is_offsets(field, first.fields)) continue;
    convert_to_common_type(samples, field.name);
    if (!stackable(field.value, *value)) {
      refuse(cat("field ", quote(field.name), " is ", field.value.describe(), " in one and ",
                 value->describe(), " in the other"),
             advice_on_mismatch(field.value, *value));
    }
  }
}

Array stack_arrays(const Value::List& rows, const Allocator& allocate) {
  const Array& first = rows.front().array();
  Shape shape = first.shape();
  shape.insert(shape.begin(), static_cast<std::int64_t>(rows.size()));

  // Decoders write neighbouring samples into one block, which then is the batch.
  Bytes block = first.bytes();
  const auto adjoins = [&](const Value& row) { return block.extend_over(row.array().bytes()); };
  if (std::all_of(rows.begin() + 1, rows.end(), adjoins)) return {first.dtype(), shape, block};

  Array stacked(first.dtype(), shape, allocate);
  std::byte* out = stacked.bytes().data();
  for (const Value& row : rows) out = std::copy_n(row.array().bytes().data(), first.bytes().size(), out);
  return stacked;
}

template <class T>
Array stack_numbers(const Value::List& rows, T (Value::*number)() const, const Allocator& allocate) {
  Array stacked(dtype_of<T>(), {static_cast<std::int64_t>(rows.size())}, allocate);
  std::transform(rows.begin(), rows.end(), stacked.values<T>().begin(),
                 [&](const Value& row) { return (row.*number)(); });
  return stacked;
}

Value stack(Value::List rows, const Allocator& allocate) {
  switch (rows.front().kind()) {
    case Value::Kind::integer:
      return stack_numbers(rows, &Value::integer, allocate);
    case Value::Kind::real:
      return stack_numbers(rows, &Value::real, allocate);
    case Value::Kind::array:
      return stack_arrays(rows, allocate);
    default:
      return rows;
  }
}

}  // namespace

Batch collate(std::vector<Sample> samples, const Allocator& allocate) {
  Batch batch;
  if (samples.empty()) return batch;
  complete_lists(samples);
  for (const Sample& sample : samples) require_match(samples, sample);
  for (const Field& field : samples.front().fields) {
    const bool is_listed = is_offsets(field, samples.front().fields);
    Value::List rows;
    rows.reserve(samples.size());
    for (Sample& sample : samples) rows.push_back(std::move(*sample.fields.find(field.name)));
    batch.fields.set(field.name, is_listed ? std::move(rows) : stack(std::move(rows), allocate));
  }
  batch.keys.reserve(samples.size());
  batch.urls.reserve(samples.size());
  batch.offsets.reserve(samples.size());
  for (Sample& sample : samples) {
    batch.keys.push_back(std::move(sample.key));
    batch.urls.push_back(std::move(sample.url));
    batch.offsets.push_back(sample.offset);
    batch.mask.push_back(!sample.padding);
  }
  return batch;
}

}  // namespace wds
