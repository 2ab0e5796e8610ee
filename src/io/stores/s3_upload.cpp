#include "io/stores/s3_upload.hpp"

#include <pugixml.hpp>
#include <random>
#include <sstream>

#include "core/text.hpp"
#include "io/stores/stores.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

class S3Upload final : public ByteSink {
 public:
  S3Upload(const std::string& url, bool overwrite, const IoOptions& options)
      : client_(options, {}), target_(s3_target(StoreUrl(url), options.s3)), overwrite_(overwrite) {
    target_.name += " (upload)";
    if (!overwrite && look().ok()) refuse_to_replace();
  }
  S3Upload(const S3Upload&) = delete;
  S3Upload& operator=(const S3Upload&) = delete;

  ~S3Upload() override {
    try {
      if (!upload_id_.empty()) send(request("DELETE", "?uploadId=" + upload_id_, std::nullopt));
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
      publish(request("PUT", "", buffer_, true));
      return;
    }
    send_part();
    std::ostringstream list;
    completion_.save(list, "", pugi::format_raw);
    publish(request("POST", "?uploadId=" + upload_id_, list.view()));
    upload_id_.clear();
  }

 private:
  void start_parts() {
    pugi::xml_document started;
    started.load_string(send(request("POST", "?uploads=", "", true)).body.c_str());
    upload_id_ = escaped(started.document_element().child_value("UploadId"));
    if (upload_id_.empty())
      throw IoError(target_.name + ": the server gave no upload id; check the endpoint");
    completion_.append_child("CompleteMultipartUpload");
  }

  void send_part() {
    if (upload_id_.empty()) start_parts();
    const HttpAnswer answer =
        send(request("PUT", cat("?partNumber=", ++parts_, "&uploadId=", upload_id_), buffer_));
    pugi::xml_node part = completion_.document_element().append_child("Part");
    part.append_child("PartNumber").text() = parts_;
    part.append_child("ETag").text() = answer.header("etag").c_str();
    buffer_.clear();
  }

  /// The request that begins an object gives it a mark, by which `publish` knows it for ours.
  HttpRequest request(const char* method, const std::string& query, std::optional<std::string_view> body,
                      bool begins = false) const {
    HttpRequest made{target_.url + query, {{"content-type", "application/octet-stream"}}, method, body};
    if (begins) made.headers["x-amz-meta-wds-upload"] = mark_;
    return made;
  }

  HttpAnswer send(const HttpRequest& part) {
    HttpAnswer answer = fetch(client_, target_, part);
    const bool is_gone_already = part.method == "DELETE" && answer.status == 404;
    if (!answer.ok() && !is_gone_already) refuse(target_, answer);
    return answer;
  }

  HttpAnswer look() { return fetch(client_, target_, {.url = target_.url, .method = "HEAD"}); }

  /// Sends the request that makes the object appear.
  void publish(HttpRequest last) {
    if (!overwrite_) last.headers["if-none-match"] = "*";
    for (Attempts attempts(client_);;) {
      const HttpAnswer answer = fetch(client_, target_, last);
      if (answer.ok()) return;
      // If the reply to an attempt was lost, the next one finds the object made and the upload gone.
      const HttpAnswer present = look();
      if (present.ok() && present.header("x-amz-meta-wds-upload") == mark_) return;
      if (answer.status == 412 || (present.ok() && !overwrite_)) refuse_to_replace();
      if (answer.is_not_implemented() && last.headers.erase("if-none-match") > 0) continue;
      if (answer.error_code() == "NoSuchUpload") {
        throw IoError(target_.name +
                      ": the store has dropped the upload, as it does when another writer or a deletion "
                      "comes between; write it again");
      }
      if (answer.status != 409) refuse(target_, answer);
      attempts.count_status(target_.name, answer.status, {}, answer.error_code());
    }
  }

  [[noreturn]] void refuse_to_replace() const {
    throw NameTaken(target_.name + ": the object exists; choose another name, or ask to overwrite");
  }

  HttpClient client_;
  HttpTarget target_;
  bool overwrite_;
  std::string mark_ = hex(std::random_device()()).substr(8) + hex(std::random_device()()).substr(8);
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
