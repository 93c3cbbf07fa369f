#include <gtest/gtest.h>

#include <pinfeed/detail/url_messages.hpp>

#include "support/errors.hpp"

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

TEST(Url, HasAPasswordThatMayHoldASlashAQuestionMarkOrAHash) {
  for (const std::string user :
       {"me:hun/ter2@", "me:hun?ter2@", "me:hun#ter2@", "me:/hunter2@", "me:h/u@N:t/er2@"}) {
    EXPECT_EQ(without_secrets("read http://" + user + "h/a?k=v."), "read http://h/a.");
    EXPECT_EQ(storable_url("https://" + user + "h:8/a@2x.png"), "https://h:8/a@2x.png");
    EXPECT_EQ(public_path("s3://AKIA" + user + "bucket/a"), "s3://bucket/a");
  }
  for (const char* url : {"http://h:80/a@2x.png", "http://[::1]/a@b", "http://h:{80,81}/a@b",
                          "s3://tenant:bucket/a@2x.png"}) {
    EXPECT_EQ(public_path(url), url);
  }
}

TEST(Url, LosesASecretThatHoldsASpaceOrAQuote) {
  for (const char* url : {"http://me:two words@h/a", "http://h/a?name=\"a b\"&sig=1"}) {
    EXPECT_EQ(test::error_of([&] { fail("{} is gone.", url); }), "http://h/a is gone.");
  }
}

TEST(Url, IsStoredWithWhatNamesItsObjectAndWithoutItsSecrets) {
  EXPECT_EQ(storable_url("https://u:p@h/a?X-Amz-Date=1&versionId=7&X-Amz-Signature=s&token=t"),
            "https://h/a?versionId=7");
  EXPECT_EQ(storable_url("https://h/a?sv=1&se=2&sig=3"), "https://h/a");
  EXPECT_EQ(storable_url("s3://bucket/what?x=1"), "s3://bucket/what?x=1");
  for (const char* url : {"https://h/a?id=hunter2", "https://h/a?se=hunter2", "http://h/?hunter2",
                          "http://h/a?dl=1;key=hunter2", "{http://u:hunter2@h/a,http://h/b}"}) {
    const std::string error = test::error_of([&] { storable_url(url); });
    EXPECT_THAT(error, test::says("cannot store"));
    EXPECT_EQ(error.find("hunter2"), std::string::npos);
  }
}

TEST(Url, KeepsItsIdentityUnderANewSignatureOnly) {
  const std::string identity = url_identity("https://u:1@h/a?id=1&Expires=1&Signature=1");
  EXPECT_EQ(url_identity("https://u:2@h/a?id=1&Expires=2&Signature=2"), identity);
  EXPECT_NE(url_identity("https://u:1@h/a?id=2&Expires=1&Signature=1"), identity);
  EXPECT_NE(url_identity("https://h/a?st=1"), url_identity("https://h/a?st=2"));
  EXPECT_NE(url_identity("https://h/a?token=1"), url_identity("https://h/a?token=2"));
}

TEST(Url, OfAnotherSchemeIsRefusedWithTheOneThatWorks) {
  const auto refusal = [](const char* url) {
    return test::error_of([&] { refuse_other_scheme(url); });
  };
  EXPECT_THAT(refusal("gs://b/0.tar"), test::says("https://storage.googleapis.com/b/0.tar"));
  EXPECT_THAT(refusal("hf://datasets/me/set/a/0.tar"),
              test::says("https://huggingface.co/datasets/me/set/resolve/main/a/0.tar"));
  EXPECT_THAT(refusal("hf://me/model@v2/0.npy"),
              test::says("https://huggingface.co/me/model/resolve/v2/0.npy"));
  EXPECT_THAT(refusal("az://box/0.tar?sig=hunter2"),
              test::says("az://box/0.tar is not", "blob.core.windows.net/box/0.tar,"));
  EXPECT_THAT(refusal("http:/u:hunter2@h/a?hunter2"), test::says("http://h/a was", "one slash"));
  EXPECT_THAT(refusal("HTTPS://u:hunter2@h/a"), test::says("HTTPS://h/a is", "Use https://h/a."));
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
