#pragma once

// Clang instantiates a constexpr function at its first use, and libtorch before 2.1 uses std::vector<IValue>
// before it defines IValue. So in C++20 the two compile together only if std::vector is not constexpr, which
// changes nothing at run time. For that pair, `wds::torch` has the compiler include this file first.

// NOLINTBEGIN(*-reserved-*)
#define _Bit_iterator _Unused_iterator  // these two declare a constexpr fill for std::vector<bool>
#include <memory>
#include <string>
#undef _Bit_iterator

#pragma push_macro("_GLIBCXX20_CONSTEXPR")
#undef _GLIBCXX20_CONSTEXPR
#define _GLIBCXX20_CONSTEXPR
#include <vector>
#pragma pop_macro("_GLIBCXX20_CONSTEXPR")
// NOLINTEND(*-reserved-*)
