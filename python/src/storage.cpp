// `IoOptions`, with Python functions that give credentials or open files.

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "io/url.hpp"
#include "values/arguments.hpp"
#include "values/exceptions.hpp"
#include "values/values.hpp"

namespace wds::python {
namespace {

/// Runs Python code on a file, and adds its URL to any error.
template <class Action>
auto on_file(const std::string& url, Action action) try {
  return with_python(action, Purpose::storage);
} catch (const NotFoundError& error) {
  std::throw_with_nested(NotFoundError(shown(url) + ": " + error.what()));
} catch (const std::exception&) {
  rethrow_at(shown(url));
}

/// A binary file object, as `open` or `fsspec.open` gives it.
class FileObject {
 public:
  FileObject(std::string url, nb::handle file) : url_(std::move(url)), file_(file) {}
  FileObject(const FileObject&) = delete;
  FileObject& operator=(const FileObject&) = delete;
  ~FileObject() {
    try {
      with_python([this] { file_.get().attr("close")(); });
    } catch (...) {  // The file has only been read, so nothing is lost.
    }
  }

  std::size_t read(std::span<std::byte> out) const {
    return on_file(url_, [&] {
      const Bytes bytes = bytes_from(file_.get().attr("read")(out.size()));
      if (bytes.size() > out.size())
        throw UsageError("read() gave more bytes than it was asked for; mend it");
      std::ranges::copy(bytes.span(), out.begin());
      return bytes.size();
    });
  }

  void seek(std::uint64_t offset) const {
    on_file(url_, [&] { file_.get().attr("seek")(offset); });
  }

 private:
  std::string url_;
  Object file_;
};

class SeekableFile final : public ByteSource {
 public:
  SeekableFile(const std::string& url, nb::handle file) : file_(url, file) {}
  std::size_t read(std::span<std::byte> out) override { return file_.read(out); }
  void seek(std::uint64_t offset, std::optional<std::uint64_t> /*until*/) override { file_.seek(offset); }

 private:
  FileObject file_;
};

class StreamedFile final : public SequentialSource {
 public:
  StreamedFile(const std::string& url, nb::handle file) : file_(url, file) {}

 private:
  std::size_t produce(std::span<std::byte> out) override { return file_.read(out); }

  FileObject file_;
};

OpenSource opener_from(const Object& open) {
  return [open](const std::string& url, const std::stop_token& /*stop*/) {
    return on_file(url, [&]() -> std::unique_ptr<ByteSource> {
      const nb::object file = open.get()(to_str(url));
      if (nb::hasattr(file, "seekable") && nb::bool_(file.attr("seekable")()))
        return std::make_unique<SeekableFile>(url, file);
      return std::make_unique<StreamedFile>(url, file);
    });
  };
}

/// A function that gives the argument `name`, which is a value or a Python function that returns one.
template <class T>
std::function<T()> getter_of(const Arguments& arguments, const char* name, T (*convert)(nb::handle)) {
  if (!arguments.has(name)) return {};
  if (PyCallable_Check(arguments[name].ptr()) == 0)
    return [value = convert(arguments[name])] { return value; };
  return [convert, get = arguments.function(name)] {
    return with_python([&] { return convert(get.get()()); }, Purpose::storage);
  };
}

Headers headers_from(nb::handle mapping) {
  if (PyCallable_Check(mapping.ptr()) != 0 || !nb::hasattr(mapping, "keys"))
    throw nb::type_error("headers must be a dict of names and values, or a function that returns one");
  Headers headers;
  for (const nb::handle name : mapping) headers[text_of(name)] = text_of(mapping[name]);
  return headers;
}

OriginHeaders origin_headers_from(const Arguments& given) {
  const std::string origin = given.text("origin");
  if (PyCallable_Check(given["headers"].ptr()) == 0)
    return {origin, headers_from(given["headers"]), getter_of(given, "fresh", headers_from)};
  if (given.has("fresh"))
    throw UsageError("OriginHeaders has two functions; give one that returns all headers");
  return {origin, {}, getter_of(given, "headers", headers_from)};
}

S3Keys keys_from(nb::handle keys) {
  const auto member = [&](const char* name) {
    return text_of(nb::isinstance<nb::dict>(keys) ? nb::object(keys[name]) : nb::object(keys.attr(name)));
  };
  return {member("id"), member("secret"), member("session_token")};
}

TokenServiceOptions service_from(const Arguments& service) {
  return {service.text("endpoint"), getter_of(service, "token", text_of)};
}

}  // namespace

IoOptions io_options_from(const Arguments& io) {
  using Seconds = std::chrono::duration<double>;
  const Arguments cache = io.nested("cache");
  const Arguments s3 = io.nested("s3");
  IoOptions options{.timeout = Seconds(io.get<double>("timeout")),
                    .retries = io.get<unsigned>("retries"),
                    .backoff = Seconds(io.get<double>("backoff")),
                    .limits = limits_from(io.nested("limits")),
                    .cache = {cache.text("folder"), cache.optional<std::uint64_t>("max_bytes"),
                              cache.get<bool>("commands")},
                    .s3 = {s3.text("endpoint"), s3.text("region"), getter_of(s3, "keys", keys_from),
                           s3.get<bool>("anonymous")},
                    .gs = service_from(io.nested("gs")),
                    .hf = service_from(io.nested("hf")),
                    .cloud_metadata = io.get<bool>("cloud_metadata")};
  if (s3.has("addressing_style"))
    options.s3.addressing_style = s3.choice<AddressingStyle>("addressing_style", {"auto", "path", "virtual"});
  if (!nb::isinstance<nb::list>(io["headers"]))
    throw nb::type_error("headers must be a list, such as [OriginHeaders('https://example.org', headers)]");
  for (const nb::handle entry : io["headers"])
    options.headers.push_back(origin_headers_from(Arguments(entry)));
  if (!nb::isinstance<nb::dict>(io["schemes"]))
    throw nb::type_error("schemes must be a dict, such as {'mine': function}");
  for (const nb::handle scheme : io["schemes"]) {
    const std::string name = text_of(scheme);
    options.schemes[lower_case(name)] = opener_from(io.nested("schemes").function(name.c_str()));
  }
  return options;
}

}  // namespace wds::python
