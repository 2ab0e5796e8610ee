#pragma once

#include "pipeline/plan/stage.hpp"
#include "pipeline/stages/batch_memory.hpp"

/// What `packed` and `packed_samples` share.
namespace wds::detail {

/// The fields that have a value for each token. The first holds the tokens.
class TokenFields {
 public:
  /// `stage` is for messages. Without `fills`, no row is ever filled up.
  TokenFields(std::string stage, AlignedField tokens, std::vector<AlignedField> aligned, bool fills);

  const std::vector<AlignedField>& all() const { return fields_; }
  const std::string& tokens() const { return fields_[0].name; }
  bool contains(std::string_view name) const;

  /// The entries for a stage's identity.
  Identity settings() const;

  /// Checks a document, and ends it with the separator. It runs on the pool, where a bad one can be skipped.
  void prepare(Sample& document) const;

 private:
  std::string stage_;
  std::vector<AlignedField> fields_;
  bool fills_;
};

/// A row that is being filled with prepared documents.
class TokenRow {
 public:
  /// The row takes its key and its types from `first`. Where a batch follows, it is written straight into
  /// that, by its `position`.
  TokenRow(const TokenFields& fields, std::size_t length, const Sample& first, BatchMemory& memory,
           std::uint64_t position);

  /// Copies `count` tokens of a document, from number `from` on, to `place` in the row.
  void put(const Sample& document, std::size_t from, std::size_t count, std::size_t place);

  /// The row, with its segments, positions and offsets.
  Sample finish() &&;

 private:
  const TokenFields& fields_;
  Sample row_;
  Array segments_;
  Array positions_;
  std::vector<std::int32_t> offsets_{0};
  std::int32_t documents_ = 0;
};

}  // namespace wds::detail
