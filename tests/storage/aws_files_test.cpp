#include <gtest/gtest.h>

#include <pinfeed/remote_error.hpp>

#include "remote/aws_files.hpp"
#include "support/errors.hpp"

namespace pinfeed::storage {
namespace {

AwsSections config_of(std::string_view text) {
  return parse_aws_file(text, AwsFileKind::config, "config");
}

TEST(AwsFile, MayContinueAValueAndRepeatANestedKey) {
  const char* text = "[default]\ncli_pager = less\n  -R\ns3 =\n  a = 1\n  a = 2\n";
  AwsSettings settings = config_of(text)["profile default"];
  EXPECT_EQ(settings["cli_pager"], "less -R");
  EXPECT_EQ(settings["s3.a"], "2");
}

TEST(AwsFile, IsReadAsPeopleWriteIt) {
  const char* text =
      "[default]\nregion=a\n[ profile  \"my work\" ] # ours\r\n  Region = b\n; x = 1\n  s3 =\n"
      "    region = c\n  credential_process = get\n    --as=me\n[services s]\nx = d";
  EXPECT_EQ(config_of(text), (AwsSections{{"profile default", {{"region", "a"}}},
                                          {"profile my work",
                                           {{"region", "b"},
                                            {"s3", ""},
                                            {"s3.region", "c"},
                                            {"credential_process", "get --as=me"}}},
                                          {"services s", {{"x", "d"}}}}));
}

TEST(AwsFile, LosesTheQuotesAndCommentsAroundPastedValues) {
  auto sections = parse_aws_file(
      "[work]\ra = \"k/1\"  # new\rb =\u00a0k#2\rc: http://h:9\rcredential_process = \"a b\" \"#\"",
      AwsFileKind::credentials, "credentials");
  EXPECT_EQ(sections["profile work"], (AwsSettings{{"a", "k/1"},
                                                   {"b", "k#2"},
                                                   {"c", "http://h:9"},
                                                   {"credential_process", "\"a b\" \"#\""}}));
}

TEST(AwsFile, FillsEachSectionInFromTheDefaultsInCapitals) {
  EXPECT_EQ(config_of("[DEFAULT]\na=1\nb=2\n[default]\nb=3"),
            (AwsSections{{"profile default", {{"a", "1"}, {"b", "3"}}}}));
}

TEST(AwsFile, WithTwoReadingsIsRefusedByItsLineNumberAlone) {
  for (const char* text : {"[default]\r\na = 1\r\nA = hunter2", "[default]\n\n[default]",
                           "[default]\n\nhunter2", "\n\na = hunter2"}) {
    const std::string error = test::error_of<RemoteError>([&] { config_of(text); });
    EXPECT_THAT(error, test::says("config, line 3"));
    EXPECT_EQ(error.find("hunter2"), std::string::npos);
  }
}

TEST(AwsKeys, ExpireAtTheTimeThatTheirZoneSays) {
  const auto expiry = [](const std::string& time) {
    const auto keys = parse_process_keys(
        R"({"AccessKeyId": "a", "SecretAccessKey": "b", "Expiration": ")" + time + "\"}");
    return keys && keys->expiry ? keys->expiry->time_since_epoch().count() : -1;
  };
  // date -u -d 2030-01-02T03:04:05Z +%s
  EXPECT_EQ(expiry("2030-01-02T03:04:05Z"), 1893553445);
  EXPECT_EQ(expiry("2030-01-02T05:04:05.250+02:00"), 1893553445);
  EXPECT_EQ(expiry("soon"), -1);
  EXPECT_FALSE(parse_process_keys(R"({"AccessKeyId": 1, "SecretAccessKey": "b"})"));
}

}  // namespace
}  // namespace pinfeed::storage
