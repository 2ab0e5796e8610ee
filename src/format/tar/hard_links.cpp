#include "format/tar/hard_links.hpp"

namespace wds {

HardLinks::HardLinks(Opener& opener, const std::string& url)
    : largest_(opener.options().limits.member_bytes),
      scanner_(opener, url, true),
      fetcher_(opener, url, true) {}

std::optional<Bytes> HardLinks::read(const std::string& target, std::uint64_t offset) {
  using Kind = TarReader::Member::Kind;
  while (scanner_.offset() < offset) {
    const TarReader::Member* member = scanner_.next();
    if (member == nullptr) break;
    if (member->kind == Kind::file && member->size <= largest_) starts_[member->name] = scanner_.offset();
    if (member->kind == Kind::hard_link && starts_.contains(member->target))
      starts_[member->name] = starts_[member->target];
  }
  const auto start = starts_.find(target);
  if (start == starts_.end()) return std::nullopt;

  if (!kept_.contains(start->second)) {
    constexpr std::size_t most_kept = std::size_t{16} << 20U;
    if (kept_bytes_ > most_kept) {
      kept_.clear();
      kept_bytes_ = 0;
    }
    fetcher_.jump(start->second);
    if (fetcher_.next() == nullptr) return std::nullopt;
    kept_bytes_ += (kept_[start->second] = fetcher_.read()).size();
  }
  return Bytes::copy_of(kept_[start->second].view());  // samples may change their bytes
}

}  // namespace wds
