#pragma once

#include "values/values.hpp"
#include "wds/pipeline/item.hpp"

/// Shards, samples and batches, in either direction. All of this needs the interpreter's lock.
///
/// A Python function may return anything, which the engine cannot know in advance. So a sample stays a sample
/// and a batch a batch: a dict gives the fields, a tuple gives the fields `__0__`, `__1__` and so on, and any
/// other value becomes the one field `__value__`. Keys and padding marks thereby survive, and tuples can be
/// collated. An item of `Unit::other` holds an `Object`.
namespace wds::python {

using detail::Item;
using detail::Unit;

nb::object to_python(const Shard& shard);
nb::object to_python(const Sample& sample);
nb::object to_python(const Batch& batch);
nb::object to_python(const Item& item, Unit unit);

/// Each takes from `origin` whatever the object does not say, such as the key.
Shard shard_from(nb::handle object, Shard origin = {});
Sample sample_from(nb::handle object, const Sample& origin = {});
Batch batch_from(nb::handle object, const Batch& origin = {});

/// Gives the item the object as its value. `origin` is an item of the same unit, or null.
void assign(Item& item, Unit unit, nb::handle object, const Item* origin);

/// The name of the field that holds a tuple's element.
std::string element_name(std::size_t index);

/// Turns the arrays and tensors that Python functions left in the fields into the engine's arrays. In a
/// batch, lists become the engine's lists too.
void adopt_arrays(Fields& fields, Unit unit, const ArrayAllocator& allocate = {});

/// The same for only the named fields, in which lists of numbers become arrays too.
void adopt_sequences(Fields& fields, const std::vector<std::string>& names);

}  // namespace wds::python
