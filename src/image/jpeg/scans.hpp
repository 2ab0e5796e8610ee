#pragma once

#include "image/jpeg/bits.hpp"

namespace wds::image::jpeg {

/// One pass over a progressive picture. It holds some bits of either the DC coefficients, or of a band of one
/// component's AC coefficients.
struct Scan {
  struct Member {
    std::size_t component;
    const HuffmanCode* code;  ///< Null in a scan that refines the DC coefficients.
  };

  std::vector<Member> members{};
  unsigned first = 0;  ///< The band, in zigzag order.
  unsigned last = 0;
  unsigned lowest_bit = 0;
  bool refines = false;              ///< Whether it adds one bit to what an earlier scan gave.
  std::size_t restart_interval = 0;  ///< In MCUs, or in blocks if it has one member.
};

/// Calls `read` for each scan of a progressive file, with its coded bytes. Returns false if that does, if
/// anything is unusual, or if the scans do not give every bit of every coefficient exactly once.
bool for_each_scan(const Frame& frame, const std::function<bool(const Scan&, const CodedBytes&)>& read);

}  // namespace wds::image::jpeg
