#include "core/errors.hpp"

#include <cerrno>

#include "core/text.hpp"

namespace wds {

bool is_shortage(int code) {
  return code == EMFILE || code == ENFILE || code == ENOMEM || code == ENOBUFS || code == ENOSPC ||
         code == EDQUOT || code == EAGAIN;
}

void throw_system_error(const std::string& failure, int code, const std::string& way_on) {
  const std::string start = cat(failure, ": ", error_text(code), "; ");
  if (code == EMFILE || code == ENFILE)
    throw ResourceError(start + "raise the limit on open files (ulimit -n), or use fewer workers");
  if (is_shortage(code)) throw ResourceError(start + way_on);
  throw IoError(start + way_on);
}

std::string advice_on_dot(const Fields& fields, std::string_view name) {
  for (const Field& field : fields) {
    if (field.name.ends_with(cat(".", name))) {
      return cat("a key ends at the first dot of a file's name, so the rest is the field ", quote(field.name),
                 ": ask for that, or make the shards with 'wds pack', which mends such names");
    }
  }
  return {};
}

void rethrow_at(const std::string& place) {
  const auto message = [&](const std::exception& error) { return cat(place, ": ", error.what()); };
  try {
    throw;
  } catch (const UsageError& error) {
    throw UsageError(message(error));
  } catch (const std::bad_alloc&) {
    throw ResourceError(place +
                        ": out of memory; give the process more, or lower the limits or the buffer sizes");
  } catch (const ResourceError& error) {
    throw ResourceError(message(error));
  } catch (const FunctionError& error) {
    std::throw_with_nested(FunctionError(message(error)));
  } catch (const DataError& error) {
    std::throw_with_nested(DataError(message(error)));
  } catch (const IoError& error) {
    std::throw_with_nested(DataError(message(error)));
  } catch (const std::exception& error) {
    std::throw_with_nested(FunctionError(message(error)));
  }
}

std::exception_ptr current_error_at(const std::string& place) {
  try {
    try {
      throw;
    } catch (const Error&) {
      throw;
    } catch (const std::exception&) {
      rethrow_at(place);
    }
  } catch (const Error&) {
    return std::current_exception();
  }
}

}  // namespace wds
