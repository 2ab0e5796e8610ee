#pragma once

// Everything but images, audio and libtorch, which have headers and targets of their own.

#include <nlohmann/json.hpp>

#include "wds/codec/writer.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"
#include "wds/format/index.hpp"
#include "wds/format/indexed_dataset.hpp"
#include "wds/format_support.hpp"
#include "wds/io/files.hpp"
#include "wds/jobs/jobs.hpp"
#include "wds/pipeline/join.hpp"
#include "wds/pipeline/loader.hpp"
#include "wds/pipeline/mix.hpp"
#include "wds/pipeline/progress.hpp"
#include "wds/pipeline/sources.hpp"
#include "wds/views/table.hpp"
