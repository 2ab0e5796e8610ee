#pragma once

#include "views/arrow_abi.hpp"
#include "wds/views/table.hpp"

namespace wds {

/// One of Arrow's structs, which is released with its owner.
template <class Struct>
struct ArrowOwner {
  ArrowOwner() = default;
  ArrowOwner(const ArrowOwner&) = delete;
  ArrowOwner& operator=(const ArrowOwner&) = delete;
  ~ArrowOwner() {
    if (held.release != nullptr) held.release(&held);
  }

  Struct held{};
};

/// Reads the rows of an Arrow stream. A stream of plain arrays is a table with the one column "key".
class ArrowStream {
 public:
  /// Takes the stream over. `name` is for messages.
  ArrowStream(ArrowArrayStream& stream, std::string name);

  std::vector<std::string> columns() const;

  /// Calls `use` with each row's cells of the columns with these numbers.
  void read(const std::vector<std::size_t>& columns, const std::function<void(std::span<const Value>)>& use);

 private:
  bool has_columns() const;
  void check(int status);

  std::string name_;
  ArrowOwner<ArrowArrayStream> stream_;
  ArrowOwner<ArrowSchema> schema_;
};

}  // namespace wds
