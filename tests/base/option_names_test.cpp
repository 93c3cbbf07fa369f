#include <gtest/gtest.h>

#include <pinfeed/detail/option_names.hpp>

namespace pinfeed::detail {

TEST(OptionNames, AreWrittenAsTheirReaderWouldWriteThem) {
  const auto sentence = [](Reader reader) {
    const Reader before = set_reader(reader);
    std::string text = option("path_column") + ", " + option("worker_mode", "thread") + ", " +
                       spelled({.cpp = "state()", .python = "state_dict()"});
    set_reader(before);
    return text;
  };
  EXPECT_EQ(sentence(Reader::cpp), "path_column, worker_mode=thread, state()");
  EXPECT_EQ(sentence(Reader::python), "path_column, worker_mode='thread', state_dict()");
  EXPECT_EQ(sentence(Reader::command), "--path-column, --worker-mode thread, state()");
}

}  // namespace pinfeed::detail
