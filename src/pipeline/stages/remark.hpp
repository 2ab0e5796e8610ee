#pragma once

#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// A stage that only states a fact.
class Remark final : public Stage {
 public:
  Remark(Identity own, std::function<void(Facts&)> state)
      : Stage("remark", Preserves::handing_on(Preserves::Count::same)),
        identity_(std::move(own)),
        state_(std::move(state)) {}

  Identity identity(const Facts& /*own*/) const override { return identity_; }
  void derive(const Facts& /*before*/, Facts& facts) const override { state_(facts); }
  bool is_remark() const override { return true; }
  std::unique_ptr<Cursor> open(const Node& /*node*/, const Scope& /*scope*/) const override {
    return nullptr;
  }

 private:
  Identity identity_;
  std::function<void(Facts&)> state_;
};

}  // namespace wds::detail
