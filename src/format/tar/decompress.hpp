#pragma once

#include <functional>
#include <memory>
#include <string>

#include "wds/core/bytes.hpp"
#include "wds/io/byte_source.hpp"

namespace wds {

/// Supplies compressed bytes: fills some of the buffer, or none at the end.
using Supply = std::function<std::size_t(std::span<std::byte>)>;

/// A supply that gives `bytes` and then goes on with `rest`, if there is one.
Supply supply_of(Bytes bytes, Supply rest = {});

bool is_gzip(std::string_view head);

/// Inflates one or more gzip members and verifies each CRC. `place` starts the messages.
std::unique_ptr<ByteSource> gunzip(Supply input, std::string place);

/// Undoes whichever compression libarchive recognises, or none.
std::unique_ptr<ByteSource> decompress(Supply input, std::string place);

/// All of `source`. Throws `DataError` once it proves longer than `limit`.
Bytes read_unpacked(const Supply& source, std::uint64_t limit);

/// The same for gzip data in memory. Content past the limit is refused without being stored.
Bytes gunzip_whole(const Bytes& packed, std::uint64_t limit);

}  // namespace wds
