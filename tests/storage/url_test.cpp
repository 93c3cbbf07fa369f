#include <gtest/gtest.h>

#include <pinfeed/detail/url.hpp>

namespace pinfeed::storage {
namespace {

TEST(Url, LosesItsSecretsInAMessageAndNothingElse) {
  EXPECT_EQ(without_secrets("cannot read https://me:p@ss@host/a b.tar?sig=1&x=a/b: it is 404."),
            "cannot read https://host/a b.tar: it is 404.");
  EXPECT_EQ(without_secrets("\"http://a/1?k=v\" and http://u@b/2?k=v.\n  Why?"),
            "\"http://a/1\" and http://b/2.\n  Why?");
  for (const char* harmless : {"s3://bucket/what?.tar", "http://host, says me@home?", "/a?b@c"}) {
    EXPECT_EQ(without_secrets(harmless), harmless);
  }
}

TEST(Url, OfAFileEncodesItsNameAndKeepsTheFoldersQuery) {
  // As urllib.parse.quote gives it.
  EXPECT_EQ(url_below("https://u@host/d/?sig=1", "a b/é+%#.jpg"),
            "https://u@host/d/a%20b/%C3%A9%2B%25%23.jpg?sig=1");
  EXPECT_EQ(url_below("s3://bucket", "a b/é+%#.jpg"), "s3://bucket/a b/é+%#.jpg");
  EXPECT_EQ(folder_of_url("http://host/d/list.csv?next=/x"), "http://host/d");
  EXPECT_EQ(percent_decoded("%C3%a9+%2x%"), "é+%2x%");
}

}  // namespace
}  // namespace pinfeed::storage
