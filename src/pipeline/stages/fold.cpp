// Follows the reader where an even split has counted only the members of a fold.

#include "pipeline/runtime/fold_members.hpp"

namespace wds::detail {
namespace {

/// Picks the members by their places in the shards, so a sample that is lost moves no other.
class FoldCursor final : public Stage {
 public:
  FoldCursor(const Node& own, const Scope& where, std::shared_ptr<FoldMembers> members)
      : Stage(own, where), members_(std::move(members)), pieces_(open_pieces()) {}

  std::optional<Item> next(Access access) override {
    if (seek(position() + 1, access) == position()) return std::nullopt;
    input.return_to(places_[position() - first_], access);
    return input.next(access);
  }

  std::uint64_t seek(std::uint64_t target, Access /*access*/) override {
    while (first_ + places_.size() < target) {
      const std::optional<Item> item = pieces_.next(Access::in_order);
      if (!item) return first_ + places_.size();
      const Shard& piece = item->as<Shard>();
      first_ += places_.size();
      places_ = members_->list_in(piece, scope);
      for (std::uint64_t& place : places_) place = samples_ + place - piece.begin;
      samples_ += piece.end.value_or(piece.count.value_or(0)) - piece.begin;
    }
    return target;
  }

  Length length() override {
    Input pieces = open_pieces();
    std::uint64_t total = 0;
    std::vector<PaddingPlace> padding;
    while (const std::optional<Item> piece = pieces.next(Access::in_order)) {
      if (piece->as<Shard>().padding) padding.push_back({total, piece->is_surplus});
      total += members_->count_in(piece->as<Shard>(), scope).value_or(0);
    }
    return {total, true, {}, std::move(padding)};
  }

 private:
  Input open_pieces() const {
    const Node* split = &node;
    while (split->spec.role != Role::split_evenly) split = split->inputs.at(0);
    return {*split, scope};
  }

  std::shared_ptr<FoldMembers> members_;
  Input pieces_;
  std::vector<std::uint64_t> places_;  // Where the current piece's members are in the input.
  std::uint64_t first_ = 0;            // The position of the first of them.
  std::uint64_t samples_ = 0;          // In all the pieces so far.
};

}  // namespace

StageSpec fold_spec(std::shared_ptr<FoldMembers> members, const std::string& description) {
  return {.kind = "fold",
          .description = description,
          .preserves = Preserves::all_but_count(),
          .open = open_with<FoldCursor>(std::move(members))};
}

}  // namespace wds::detail
