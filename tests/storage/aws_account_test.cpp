#include "remote/aws_account.hpp"

#include <pinfeed/remote_error.hpp>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/variable.hpp"

namespace pinfeed::storage {
namespace {

/// A profile whose credential_process prints a file, on a clock that the test sets.
class AwsKeyRenewal : public ::testing::Test {
 protected:
  AwsKeyRenewal() {
    home_.write(".aws/config", "[default]\ncredential_process = cat \"$HOME/keys\"\n");
  }

  /// Keys that expire on that minute of the day.
  void offer(const std::string& id, const std::string& time) const {
    home_.write("keys", R"({"Version": 1, "SecretAccessKey": "dummy", "AccessKeyId": ")" + id +
                            R"(", "Expiration": "2030-01-01T)" + time + R"(:00Z"})");
  }
  void offer_nothing() const { home_.write("keys", "{}"); }

  static std::string key_at(int seconds) {
    const std::chrono::sys_days day = std::chrono::year(2030) / 1 / 1;
    return aws_account("bucket", nullptr, [&] { return day + std::chrono::seconds(seconds); })
        .keys.key_id;
  }

 private:
  test::TempFolder home_;
  test::ScopedVariable variable_{"HOME", home_.path().c_str()};
};

TEST_F(AwsKeyRenewal, ComesFiveMinutesBeforeTheKeysExpire) {
  offer("old", "01:00");
  EXPECT_EQ(key_at(0), "old");
  offer("new", "02:00");
  EXPECT_EQ(key_at(3299), "old");
  EXPECT_EQ(key_at(3300), "new");
}

TEST_F(AwsKeyRenewal, ThatFailsLeavesValidKeysAndIsTriedAgainAtHalfOfTheirRemainingLife) {
  offer("old", "00:04");
  EXPECT_EQ(key_at(0), "old");
  offer_nothing();
  EXPECT_EQ(key_at(120), "old");
  offer("new", "02:00");
  EXPECT_EQ(key_at(179), "old");
  EXPECT_EQ(key_at(180), "new");
}

TEST_F(AwsKeyRenewal, ThatFailsIsAnErrorOnceTheKeysHaveExpired) {
  offer("old", "00:04");
  EXPECT_EQ(key_at(0), "old");
  offer_nothing();
  EXPECT_EQ(key_at(239), "old");
  EXPECT_THAT(test::error_of<RemoteError>([] { key_at(240); }), test::says("credential_process"));
}

// The addresses are those that botocore 1.43 makes.
TEST(Bucket, GoesIntoTheHostNameWhereAwsToolsPutItThere) {
  AwsAccount account{.region = "eu-west-1"};
  EXPECT_EQ(bucket_address("abc", account), "https://abc.s3.eu-west-1.amazonaws.com");
  EXPECT_EQ(bucket_address("a.bc", account), "https://s3.eu-west-1.amazonaws.com/a.bc");
  EXPECT_EQ(bucket_address("A_bc", account), "https://s3.eu-west-1.amazonaws.com/A_bc");
  account.uses_fips = account.uses_dual_stack = true;
  account.addressing_style = "path";
  EXPECT_EQ(bucket_address("abc", account),
            "https://s3-fips.dualstack.eu-west-1.amazonaws.com/abc");
  account = {.endpoint = "https://store.test:9000/"};
  EXPECT_EQ(bucket_address("abc", account), "https://store.test:9000/abc");
  account.addressing_style = "virtual";
  EXPECT_EQ(bucket_address("abc", account), "https://abc.store.test:9000");
  account.endpoint = "http://127.0.0.1:9000";
  EXPECT_EQ(bucket_address("abc", account), "http://127.0.0.1:9000/abc");
}

}  // namespace
}  // namespace pinfeed::storage
