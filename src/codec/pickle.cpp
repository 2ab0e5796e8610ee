// The opcodes are those of Python's pickletools, up to protocol 5.

#include "codec/pickle.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {

class Pickle::Reader {
 public:
  Reader(std::string_view bytes, std::deque<Object>& objects) : rest_(bytes), objects_(objects) {}

  const Object* read() {
    for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
      if (!read_constant(code) && !read_container(code) && !read_call(code) && !read_bookkeeping(code))
        refuse("holds other objects than plain data");
    }
    return pop();
  }

 private:
  using Kind = Object::Kind;

  [[noreturn]] static void refuse(const std::string& cause) {
    throw DataError(cat("its pickle ", cause,
                        "; pickles are never run, so save only tensors, numbers, texts, lists and dicts"));
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) refuse("is truncated");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::uint64_t take_unsigned(std::size_t size) {
    if (size > 8) refuse("holds an integer of over 64 bits");
    std::uint64_t number = 0;
    std::ranges::copy(take(size), reinterpret_cast<char*>(&number));
    return number;
  }

  std::int64_t take_signed(std::size_t size) {
    const std::uint64_t number = take_unsigned(size);
    const std::size_t spare = size == 0 ? 0 : 64 - 8 * size;
    return static_cast<std::int64_t>(number << spare) >> spare;
  }

  std::string take_line() {
    const std::string_view line = take(rest_.find('\n'));
    take(1);
    return std::string(line);
  }

  bool push(Kind kind, Value value, std::vector<Object*> parts = {}) {
    stack_.push_back(&objects_.emplace_back(Object{kind, std::move(value), std::move(parts)}));
    return true;
  }

  std::vector<Object*> pop(std::size_t count) {
    if (count > stack_.size()) refuse("is damaged");
    std::vector<Object*> top(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return top;
  }

  Object* pop() { return pop(1)[0]; }
  Object& top() { return *stack_.emplace_back(pop()); }

  std::vector<Object*> pop_to_mark() {
    if (marks_.empty()) refuse("is damaged");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  static const std::string& text_of(const Object* object) {
    if (object->value.kind() != Value::Kind::text) refuse("is damaged");
    return object->value.text();
  }

  bool extend(Kind kind, const std::vector<Object*>& parts) {
    Object& container = top();
    if (container.kind != kind || (kind == Kind::dict && parts.size() % 2 != 0)) return false;
    container.parts.insert(container.parts.end(), parts.begin(), parts.end());
    return true;
  }

  bool read_constant(char code) {
    switch (code) {
      case 'N':
        return push(Kind::constant, {});
      case '\x88':
      case '\x89':
        return push(Kind::constant, nlohmann::json(code == '\x88'));
      case 'K':
      case 'M':
        return push(Kind::constant, take_unsigned(code == 'K' ? 1 : 2));
      case 'J':
      case '\x8a':
        return push(Kind::constant, take_signed(code == 'J' ? 4 : take_unsigned(1)));
      case 'G':
        return push(Kind::constant, std::bit_cast<double>(__builtin_bswap64(take_unsigned(8))));
      case 'X':
      case '\x8c':
        return push(Kind::constant, std::string(take(take_unsigned(code == 'X' ? 4 : 1))));
      default:
        return false;
    }
  }

  bool read_container(char code) {
    switch (code) {
      case ')':
      case ']':
        return push(Kind::sequence, {});
      case '\x85':
      case '\x86':
      case '\x87':
        return push(Kind::sequence, {}, pop(code - '\x84'));
      case 't':
        return push(Kind::sequence, {}, pop_to_mark());
      case '}':
        return push(Kind::dict, {});
      case 'a':
      case 'e':
        return extend(Kind::sequence, code == 'a' ? pop(1) : pop_to_mark());
      case 's':
      case 'u':
        return extend(Kind::dict, code == 's' ? pop(2) : pop_to_mark());
      default:
        return false;
    }
  }

  bool read_call(char code) {
    constexpr std::size_t most_arguments =
        16;  // Copying longer ones again and again would take unbounded memory.
    if (code == 'c') {
      const std::string module = take_line();
      return push(Kind::name, cat(module, ".", take_line()));
    }
    if (code == 'Q') {
      const Object* description = pop();
      return description->parts.size() <= most_arguments && push(Kind::reference, {}, description->parts);
    }
    if (code == 'b') {  // A state_dict has an attribute with the versions of its modules, which is no data.
      pop();
      return top().kind == Kind::dict;
    }
    if (code != '\x93' && code != 'R') return false;
    const std::vector<Object*> two = pop(2);
    constexpr std::size_t longest_name = 200;
    const std::string name = text_of(two[0]).substr(0, longest_name);
    if (code == '\x93') return push(Kind::name, cat(name, ".", text_of(two[1]).substr(0, longest_name)));
    if (two[0]->kind != Kind::name || two[1]->parts.size() > most_arguments) return false;
    return name == "collections.OrderedDict" && two[1]->parts.empty() ? push(Kind::dict, {})
                                                                      : push(Kind::call, name, two[1]->parts);
  }

  bool read_bookkeeping(char code) {
    if (code == '\x80' || code == '\x95') {
      take(code == '\x80' ? 1 : 8);
    } else if (code == '(') {
      marks_.push_back(stack_.size());
    } else if (code == 'q' || code == 'r' || code == '\x94') {
      const std::uint64_t number = code == '\x94' ? memo_.size() : take_unsigned(code == 'q' ? 1 : 4);
      memo_[number] = &top();
    } else if (code == 'h' || code == 'j') {
      const auto found = memo_.find(take_unsigned(code == 'h' ? 1 : 4));
      if (found == memo_.end()) refuse("is damaged");
      stack_.push_back(found->second);
    } else {
      return false;
    }
    return true;
  }

  std::string_view rest_;
  std::deque<Object>& objects_;
  std::vector<Object*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Object*> memo_;
};

Pickle::Pickle(std::string_view bytes) : root_(Reader(bytes, objects_).read()) {}

}  // namespace wds
