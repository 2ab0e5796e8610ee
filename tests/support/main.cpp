#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdlib>

#include "support/system.hpp"

int main(int argc, char** argv) try {
  // Tests see neither the user's launcher, proxy and credentials, nor the user's caches.
  const test::TempFolder home;
  for (const char* name : {"RANK",
                           "WORLD_SIZE",
                           "OMPI_COMM_WORLD_RANK",
                           "OMPI_COMM_WORLD_SIZE",
                           "PMI_RANK",
                           "PMI_SIZE",
                           "SLURM_STEP_NUM_TASKS",
                           "http_proxy",
                           "https_proxy",
                           "HTTPS_PROXY",
                           "all_proxy",
                           "ALL_PROXY",
                           "no_proxy",
                           "NO_PROXY",
                           "WDS_CACHE",
                           "WDS_CACHE_SIZE",
                           "GCS_OAUTH_TOKEN",
                           "HF_TOKEN_PATH",
                           "WDS_SECURE",
                           "GOPEN_REWRITE",
                           "AWS_ACCESS_KEY_ID",
                           "AWS_SECRET_ACCESS_KEY",
                           "AWS_SESSION_TOKEN",
                           "AWS_PROFILE",
                           "AWS_REGION",
                           "AWS_DEFAULT_REGION",
                           "AWS_SHARED_CREDENTIALS_FILE",
                           "AWS_CONFIG_FILE",
                           "AWS_ENDPOINT_URL_S3",
                           "HF_TOKEN",
                           "HF_HOME",
                           "SSL_CERT_FILE",
                           "CURL_CA_BUNDLE"}) {
    ::unsetenv(name);
  }
  for (const char* name : {"AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "HF_ENDPOINT"})
    ::setenv(name, "http://127.0.0.1:1", 1);
  ::setenv("HOME", home.path().c_str(), 1);
  ::setenv("XDG_CACHE_HOME", (home / "cache").c_str(), 1);
  return Catch::Session().run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
