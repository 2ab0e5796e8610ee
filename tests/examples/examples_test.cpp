#include "image/pictures.hpp"

TEST_CASE("the reader lists each sample's fields") {
  const Dataset data({2});
  CHECK(run({program("read"), data.paths[0]}).out ==
        Mentions("sample '0-1'", "\"cls\": an integer", "\"txt\": text"));
}

TEST_CASE("the ImageNet pipeline gives normalised batches") {
  const TempFolder folder;
  CHECK(
      run({program("imagenet"), picture_shard(folder, "a.tar", 70), picture_shard(folder, "b.tar", 5)}).out ==
      Mentions("train: 70 images", "float32[64, 224, 224, 3]", "validation: 5 images"));
}

TEST_CASE("the caption pipeline masks a broken image") {
  const TempFolder folder;
  const std::string good(picture_file("jpg", picture(30, 30)).view());
  const std::string shard = folder.write("a.tar", tar_of({{"a.jpg", good},
                                                          {"a.txt", "cat"},
                                                          {"b.jpg", "<html>"},
                                                          {"b.txt", "lost"},
                                                          {"c.jpg", good},
                                                          {"c.txt", "a dog"}}));
  CHECK(run({program("captions"), shard}).out == "2 pairs with 8 tokens; 1 skipped\n");
}

TEST_CASE("the token pipeline fills its epoch, and links neither OpenCV nor libtorch") {
  const Dataset data({30, 4}, 300);
  CHECK(run(Keys{program("tokens")} + data.paths).out == cat(20 * 8 * 512, " tokens\n"));
  const std::string libraries = run({"ldd", program("tokens")}).out;
  CHECK(libraries == Mentions("libarchive"));
  CHECK(libraries != Mentions("opencv"));
  CHECK(libraries != Mentions("libtorch"));
}

TEST_CASE("the custom stage resumes in the middle of a sample") {
  const Dataset data({3});
  CHECK(run({program("custom_stage"), data.paths[0]}).out == "0-0 0-0 0-1 | 0-1 0-2 0-2\n");
}
