#pragma once

#include <string>

namespace wds {

/// `url` after the first rule of `GOPEN_REWRITE`, "REGEX=REPLACEMENT;...", that changes its start.
std::string rewritten(const std::string& url);

/// `spec` with each `${NAME}` replaced by the variable `WDS_NAME`.
std::string with_variables(std::string spec);

}  // namespace wds
