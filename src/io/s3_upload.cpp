#include "io/s3_upload.hpp"

#include <pugixml.hpp>
#include <sstream>

#include "core/text.hpp"
#include "io/stores.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

class S3Upload final : public ByteSink {
 public:
  S3Upload(const std::string& url, bool overwrite, const IoOptions& options)
      : client_(options, {}), target_(s3_target(StoreUrl(url), options.s3)), overwrite_(overwrite) {
    target_.name += " (upload)";
    if (!overwrite && fetch(client_, target_, {.url = target_.url, .method = "HEAD"}).ok())
      refuse_to_replace();
  }
  S3Upload(const S3Upload&) = delete;
  S3Upload& operator=(const S3Upload&) = delete;

  ~S3Upload() override {
    try {
      if (!upload_id_.empty()) send("DELETE", "?uploadId=" + upload_id_, std::nullopt);
    } catch (const std::exception& error) {
      warn(cat("the parts of an unfinished upload stay in the bucket: ", error.what()));
    }
  }

  void write(std::string_view bytes) override {
    // Parts grow, since an object has at most 10,000 of them.
    if (buffer_.size() >= (std::size_t{16} << 20U << (parts_ / 1500))) send_part();
    buffer_ += bytes;
  }

  void commit() override {
    if (upload_id_.empty()) {
      send("PUT", "", buffer_, true);
      return;
    }
    send_part();
    std::ostringstream list;
    completion_.save(list, "", pugi::format_raw);
    send("POST", "?uploadId=" + upload_id_, list.view(), true);
    upload_id_.clear();
  }

 private:
  void start_parts() {
    pugi::xml_document started;
    started.load_string(send("POST", "?uploads=", "").body.c_str());
    upload_id_ = escaped(started.document_element().child_value("UploadId"));
    if (upload_id_.empty())
      throw IoError(target_.name + ": the server gave no upload id; check the endpoint");
    completion_.append_child("CompleteMultipartUpload");
  }

  void send_part() {
    if (upload_id_.empty()) start_parts();
    const HttpAnswer answer = send("PUT", cat("?partNumber=", ++parts_, "&uploadId=", upload_id_), buffer_);
    pugi::xml_node part = completion_.document_element().append_child("Part");
    part.append_child("PartNumber").text() = parts_;
    part.append_child("ETag").text() = answer.header("etag").c_str();
    buffer_.clear();
  }

  HttpAnswer send(const char* method, const std::string& query, std::optional<std::string_view> body,
                  bool publishes = false) {
    HttpRequest request{target_.url + query, {{"content-type", "application/octet-stream"}}, method, body};
    if (publishes && !overwrite_) request.headers["if-none-match"] = "*";
    HttpAnswer answer = fetch(client_, target_, request);
    if (answer.status == 412) refuse_to_replace();
    if (!answer.ok()) refuse(target_, answer);
    return answer;
  }

  [[noreturn]] void refuse_to_replace() const {
    throw NameTaken(target_.name + ": the object exists; choose another name, or ask to overwrite");
  }

  HttpClient client_;
  HttpTarget target_;
  bool overwrite_;
  std::string buffer_;
  std::string upload_id_;
  unsigned parts_ = 0;
  pugi::xml_document completion_;
};

}  // namespace

std::unique_ptr<ByteSink> create_s3(const std::string& url, bool overwrite, const IoOptions& options) {
  return std::make_unique<S3Upload>(url, overwrite, options);
}

}  // namespace wds
