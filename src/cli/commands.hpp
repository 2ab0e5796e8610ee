#pragma once

#include "cli/flags.hpp"
#include "wds/image.hpp"

/// Each command returns the exit status, or throws.
namespace wds::cli {

struct LsFlags {
  PipelineFlags pipeline;
  DecodeFlags decode{.spec = ""};
};
int ls(const LsFlags& flags);

struct BenchFlags {
  PipelineFlags pipeline;
  std::string job = "raw";
  std::size_t batch = 50;
  unsigned step_ms = 0;
  std::size_t classes = 1000;
};
int bench(BenchFlags flags);

struct PlanFlags {
  PipelineFlags pipeline;
  std::optional<std::uint64_t> batch;
  std::string job = "raw";
};
int plan(const PlanFlags& flags);

struct IndexFlags {
  SourceFlags source;
  std::string output;
};
int index(const IndexFlags& flags);

struct ViewFlags {
  SourceFlags source;
  std::string only;
  std::string without;
  std::string weights;
  bool ignore_missing = false;
  std::string output;
};
int view(const ViewFlags& flags);

struct CheckFlags {
  SourceFlags source;
  bool no_decode = false;
  bool json = false;
};
int check(const CheckFlags& flags);

struct ShowFlags {
  PipelineFlags pipeline;
  std::string output;
  std::string job = "raw";
  bool exif_rotation = false;
};
int show(ShowFlags flags);

struct PrepareFlags {
  image::PrepareOptions options;
  std::vector<std::string> photos;
  std::vector<std::string> to_jpeg;  ///< Each entry may list several fields, as in "png;webp".
  OnError on_error = OnError::fail;

  bool is_asked_for() const {
    return options.restart_markers || options.max_side || options.quality || !to_jpeg.empty();
  }
};

struct OutputFlags {
  PrepareFlags prepare;
  std::string pattern;
  ShardWriterOptions writer;
  bool shuffle = false;
  std::uint64_t seed = 0;
  unsigned threads = 0;
  std::string temp_folder;
};

struct ManifestFlags {
  std::string path;
  std::vector<std::string> path_columns;
  std::string text_column;
  std::string class_column;
  std::vector<std::string> kept_texts;
  std::string delimiter;
  bool no_quotes = false;
};

struct PackFlags {
  std::string folder;
  std::string layout = "auto";
  std::string dots = "auto";
  std::string classes;
  ManifestFlags manifest;
  OutputFlags output;
};
int pack(const PackFlags& flags);

struct ReshardFlags {
  SourceFlags source;
  OutputFlags output;
  OnError on_error = OnError::fail;
};
int reshard(const ReshardFlags& flags);

}  // namespace wds::cli
