#pragma once

// What nearly every test file needs.

#include <set>

#include "support/catch.hpp"
#include "support/server.hpp"
#include "support/shards.hpp"
#include "wds/wds.hpp"

using namespace test;  // NOLINT(google-global-names-in-headers)
using namespace wds;   // NOLINT(google-global-names-in-headers)
