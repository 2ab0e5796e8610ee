// Decodes the fields of a sample.

#include <algorithm>

#include "codec/dispatch.hpp"
#include "core/errors.hpp"
#include "core/packed_row.hpp"
#include "core/text.hpp"

namespace wds {
namespace {

/// A crop may take other fields with it, so it must see them before a general decoder does.
bool runs_first(const Decoder& decoder) { return decoder.required || !decoder.into.empty(); }

class SampleDecoder {
 public:
  SampleDecoder(Sample& sample, const std::vector<Decoder>& decoders, DecodeContext& context)
      : sample_(sample), decoders_(decoders), context_(context), key_(context.random.bits()) {
    context.sample = &sample.fields;
  }

  void run() {
    const auto stored = std::ssize(sample_.fields);
    std::vector<std::pair<const Decoder*, std::vector<std::string>>> groups;
    for (const Decoder& decoder : decoders_) {
      if (!decoder.into.empty()) require_whole_list(decoder);
      if (runs_first(decoder)) groups.emplace_back(&decoder, fields_of(decoder, decoders_, sample_.fields));
    }
    for (auto& [decoder, names] : groups) decode_together(*decoder, names);
    for (std::ptrdiff_t number = 0; number < stored; ++number) {
      Field& field = sample_.fields.begin()[number];
      if (field.value.kind() != Value::Kind::bytes) continue;
      const Decoder* decoder = decoder_of(decoders_, field.name, sample_.fields);
      if (decoder != nullptr && runs_first(*decoder)) continue;
      unpack(field);
      decode_field(field, decoder);
    }
    for (const auto& [decoder, names] : groups) {
      if (!decoder->into.empty()) gather_list(decoder->into, names);
    }
    for (const std::string& name : removed_) sample_.fields.erase(name);
  }

 private:
  Field& field_named(const std::string& name) {
    return *std::ranges::find(sample_.fields, name, &Field::name);
  }
  bool is_decoded(const std::string& name) const { return sample_[name].kind() != Value::Kind::bytes; }

  [[noreturn]] void rethrow_for(const Field& field) const {
    rethrow_at(cat(sample_.place(), ", field ", quote(field.name)));
  }

  void unpack(Field& field) const try {
    if (field.name.ends_with(".gz")) field.value = unpacked(field, context_.limits);
  } catch (const std::exception&) {
    rethrow_for(field);
  }

  void decode_field(Field& field, const Decoder* decoder) {
    try {
      if (decoder == nullptr) {
        field.value = decode_by_extension(field.name, field.value.bytes(), context_.limits);
        return;
      }
      context_.random = Random(hash_of(field.name, key_));
      context_.field = field.name;
      field.value = decoder->decode(field.value.bytes(), context_);
    } catch (const std::exception&) {
      rethrow_for(field);
    }
    if (std::exchange(context_.removes_field, false)) removed_.push_back(field.name);
    for (Field& further : std::exchange(context_.further, {}))
      sample_.fields.set(std::move(further.name), std::move(further.value));
  }

  /// Leaves in `names` only the fields that no earlier decoder has taken with it.
  void decode_together(const Decoder& decoder, std::vector<std::string>& names) {
    const auto decoded = [&](const std::string& name) { return is_decoded(name); };
    if (!decoder.decode) throw UsageError(cat(decoder.name, " only reads windows; give it to windows()"));
    std::erase_if(names, decoded);
    if (names.empty() && decoder.into.empty()) refuse_unused(decoder);
    for (const std::string& name : names) unpack(field_named(name));
    for (auto name = names.begin(); name != names.end(); ++name) {
      if (is_decoded(*name)) continue;
      context_.companions.assign(name + 1, names.end());
      std::erase_if(context_.companions, decoded);
      decode_field(field_named(*name), &decoder);
    }
    context_.companions.clear();
  }

  [[noreturn]] void refuse_unused(const Decoder& unused) const {
    for (const Field& field : sample_.fields) {
      const Decoder* first = decoder_of(decoders_, field.name, sample_.fields);
      if (first == nullptr || first == &unused || !runs_first(*first)) continue;
      if (decoder_of({unused}, field.name, sample_.fields) == nullptr) continue;
      throw UsageError(
          cat("two decoders want the field ", quote(field.name),
              ", which can be decoded once; for several crops of one picture, use multi_crop()"));
    }
    throw DataError(cat(sample_.place(), ": ", unused.name, " finds no undecoded field ",
                        quote(join(unused.extensions, ";")),
                        "; name one of the sample's fields: ", printable(join(sample_.fields.names()))));
  }

  /// A list may be empty, so nothing else would show that it lacks a field that its pattern matches.
  void require_whole_list(const Decoder& decoder) const {
    const auto refuse = [&](const std::string& field, const char* fault) {
      throw UsageError(cat(sample_.place(), ": the list ", quote(decoder.into),
                           " cannot be made, since the field ", quote(field), " ", fault));
    };
    if (sample_.fields.contains(decoder.into) && !decoder.applies_to(decoder.into))
      refuse(decoder.into, "is there already; decode once, or give the list another name");
    for (const Field& field : sample_.fields) {
      if (!decoder.applies_to(field.name)) continue;
      if (field.value.kind() == Value::Kind::list)
        refuse(field.name, "is a list; to decode a packed row, keep its \"__keys__\"");
      if (is_decoded(field.name)) refuse(field.name, "is decoded already; decode it only here");
      if (!runs_first(*decoder_of(decoders_, field.name, sample_.fields)))
        refuse(field.name, "goes to an earlier decoder; put the list's decoder first");
    }
  }

  void gather_list(const std::string& name, const std::vector<std::string>& fields) {
    Value::List list;
    for (const std::string& field : fields) {
      list.push_back(std::move(field_named(field).value));
      sample_.fields.erase(field);
    }
    sample_.fields.set(name, std::move(list));
  }

  Sample& sample_;
  const std::vector<Decoder>& decoders_;
  DecodeContext& context_;
  std::uint64_t key_;
  std::vector<std::string> removed_;
};

}  // namespace

Fields DecodeContext::companion_fields() const {
  Fields fields;
  for (const std::string& name : companions) fields.set(name, (*sample)[name]);
  return fields;
}

Value DecodeContext::give(Fields values) {
  Value own = values[field];
  values.erase(field);
  for (Field& other : values) further.set(std::move(other.name), std::move(other.value));
  return own;
}

void decode(Sample& sample, const std::vector<Decoder>& decoders, DecodeContext context) {
  if (!is_packed_row(sample)) return SampleDecoder(sample, decoders, context).run();
  const std::uint64_t key = context.random.bits();
  context.allocate = DecodeContext().allocate;  // A batch has no place for the arrays in a list.
  std::vector<Sample> samples = take_lists(sample.fields);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    context.random = Random(Random::key(key, i));
    // A row does not know where in its shard each sample lay.
    const std::string url = std::exchange(samples[i].url, {});
    try {
      SampleDecoder(samples[i], decoders, context).run();
    } catch (const std::exception&) {
      rethrow_at(cat("a packed row of ", samples.size(), " samples, ", printable(url)));
    }
    samples[i].url = url;
  }
  add_lists(sample.fields, std::move(samples));
}

}  // namespace wds
