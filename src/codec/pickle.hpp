#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "wds/core/value.hpp"

namespace wds {

/// A pickle, read as a description of objects. Nothing in it is imported, built or called.
class Pickle {
 public:
  struct Object {
    enum class Kind {
      constant,   ///< `value` holds it.
      sequence,   ///< A list or a tuple of `parts`.
      dict,       ///< `parts` has its keys and values in turn.
      name,       ///< `value` holds the name of a class or a function, such as "torch.Size".
      reference,  ///< Something that lies outside the pickle, and that `parts` describe.
      call        ///< `value` names the function, and `parts` are its arguments.
    };
    Kind kind = Kind::constant;
    Value value{};
    std::vector<Object*> parts{};
  };

  /// Throws `DataError` if it is damaged, or uses more than plain data needs.
  explicit Pickle(std::string_view bytes);

  /// Objects may be shared, and may even contain themselves.
  const Object& root() const { return *root_; }

 private:
  class Reader;
  std::deque<Object> objects_;
  const Object* root_ = nullptr;
};

}  // namespace wds
