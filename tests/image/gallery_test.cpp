#include "image/pictures.hpp"

TEST_CASE("a gallery shows pictures, and keeps all text as text") {
  const Array grey(DType::uint8, {3, 8, 6}, Bytes::copy_of(std::string(144, 'x')));
  const Sample sample{.key = "<i>",
                      .fields = {{"txt", Bytes::copy_of("<script>&")},
                                 {"\" onload=\"x", grey},
                                 {"png", Bytes::copy_of("no picture")},
                                 {"cls", 7}}};
  const std::string html = image::gallery({sample}, 2);
  CHECK(html == Mentions("&lt;i&gt;", "txt: &lt;script&gt;&amp;", "title=\"&quot; onload=&quot;x", "cls: 7",
                         "<img src=\"data:image/jpeg;base64,/9j/", "png: ", "and 2 more"));
  CHECK(html.find("<script") == std::string::npos);
}
