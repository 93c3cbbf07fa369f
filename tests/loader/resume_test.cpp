#include <algorithm>
#include <numeric>

#include "loader/datasets.hpp"
#include "support/variable.hpp"

namespace pinfeed::test {
namespace {

/// Rotates the order by one more at each call, so it depends on its own past.
struct RotatingSampler final : Sampler {
  std::size_t calls = 0;

  Order order(const EpochInfo& epoch) override {
    return {epoch.dataset_size, [shift = ++calls, size = epoch.dataset_size](std::size_t position) {
              return (position + shift) % size;
            }};
  }
  std::string save() const override { return std::string(calls, '\xff'); }
  void restore(std::string_view saved) override { calls = saved.size(); }
};

DataLoader rank_loader(std::size_t samples, int rank, int world_size, Uneven uneven,
                       std::size_t batch_size = 2) {
  return DataLoader(Counting{samples}, {.batch_size = batch_size,
                                        .shuffle = true,
                                        .num_workers = 0,
                                        .rank = rank,
                                        .world_size = world_size,
                                        .uneven = uneven});
}

std::vector<std::string> run_until_epoch(DataLoader& loader, std::int64_t end,
                                         std::vector<std::string>* states = nullptr) {
  std::vector<std::string> batches;
  for (std::int64_t epoch = loader.current_epoch(); epoch < end; ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) {
      batches.push_back(contents_of(batch));
      if (states != nullptr) states->push_back(loader.state());
    }
  }
  return batches;
}

/// Resumes after each batch of three epochs, in a loader that `make` gives for a worker count.
void expect_exact_resumes(const std::function<DataLoader(int workers)>& make) {
  DataLoader unbroken = make(2);
  std::vector<std::string> states;
  const auto batches = run_until_epoch(unbroken, 3, &states);
  ASSERT_GT(batches.size(), 6);
  for (std::size_t done = 0; done < states.size(); ++done) {
    DataLoader resumed = make(static_cast<int>(done % 4));
    resumed.load_state(states[done]);
    EXPECT_EQ(resumed.state(), states[done]);
    EXPECT_EQ(run_until_epoch(resumed, 3),
              std::vector(batches.begin() + static_cast<std::ptrdiff_t>(done) + 1, batches.end()));
  }
}

TEST(Sharding, ExactGivesEachSampleOnceAndPadAndDropGiveEqualCounts) {
  for (const auto& [samples, ranks] : {std::pair{10, 4}, {3, 8}, {207, 2}, {16, 4}}) {
    for (const Uneven uneven : {Uneven::exact, Uneven::pad, Uneven::drop}) {
      const CapturedLog log;
      std::vector<std::int64_t> all;
      for (int rank = 0; rank < ranks; ++rank) {
        DataLoader loader = rank_loader(static_cast<std::size_t>(samples), rank, ranks, uneven);
        const auto own = indices_of(loader.epoch(0));
        EXPECT_EQ(loader.size(), (own.size() + 1) / 2);
        if (uneven != Uneven::exact) {
          EXPECT_THAT(own, SizeIs((samples + (uneven == Uneven::pad ? ranks - 1 : 0)) / ranks));
        }
        all.insert(all.end(), own.begin(), own.end());
      }
      std::sort(all.begin(), all.end());
      const auto repeats = all.end() - std::unique(all.begin(), all.end());
      all.resize(all.size() - static_cast<std::size_t>(repeats));
      EXPECT_TRUE(repeats == 0 || uneven == Uneven::pad);
      EXPECT_TRUE(all == first_numbers(samples) || uneven == Uneven::drop);
    }
  }
}

TEST(Sharding, ReadsEachLaunchersVariablesUnlessAWorldSizeOfOneIsGiven) {
  const CapturedLog log;
  const auto share = [](const LoaderOptions& options) {
    return indices_of(DataLoader(Counting{6}, options).epoch(0));
  };
  const ScopedVariable slurm_rank("SLURM_PROCID", "0");
  const ScopedVariable slurm_job("SLURM_NTASKS", "3");
  EXPECT_EQ(share({}), first_numbers(6)) << "an sbatch script without srun";
  const ScopedVariable slurm_step("SLURM_STEP_NUM_TASKS", "3");
  EXPECT_THAT(share({}), ElementsAre(0, 3));
  const ScopedVariable mpi_rank("OMPI_COMM_WORLD_RANK", "2");
  const ScopedVariable mpi_size("OMPI_COMM_WORLD_SIZE", "3");
  EXPECT_THAT(share({}), ElementsAre(2, 5));
  const ScopedVariable torch_rank("RANK", "1");
  const ScopedVariable torch_size("WORLD_SIZE", "2");
  EXPECT_THAT(share({}), ElementsAre(1, 3, 5));
  EXPECT_EQ(share({.world_size = 1}), first_numbers(6));
}

TEST(Resume, AtAnyBatchAndWithAnyWorkerCountEqualsAnUnbrokenRun) {
  expect_exact_resumes([](int workers) {
    return DataLoader(
        Counting{23},
        {.batch_size = 4, .shuffle = true, .num_workers = workers, .seed = ~std::uint64_t{0}});
  });
  expect_exact_resumes([](int workers) {
    return DataLoader(Counting{41}, {.batch_size = 4,
                                     .shuffle = true,
                                     .num_workers = workers,
                                     .drop_last = true,
                                     .rank = 1,
                                     .world_size = 3});
  });
}

TEST(Resume, RestoresASamplerOfTheUsersOwn) {
  expect_exact_resumes([](int workers) {
    return DataLoader(
        Counting{11},
        {.batch_size = 4, .num_workers = workers, .sampler = std::make_shared<RotatingSampler>()});
  });
}

TEST(Resume, RefusesASamplerThatSavesButDoesNotRestore) {
  struct Forgetful final : Sampler {
    RotatingSampler inner;
    Order order(const EpochInfo& epoch) override { return inner.order(epoch); }
    std::string save() const override { return inner.save(); }
  };
  const auto make = [] {
    return DataLoader(Counting{4}, {.num_workers = 0, .sampler = std::make_shared<Forgetful>()});
  };
  DataLoader first = make();
  run_until_epoch(first, 2);
  DataLoader second = make();
  EXPECT_THAT(error_of([&] { second.load_state(first.state()); }),
              says("the sampler", "restore(std::string_view)"));
  EXPECT_EQ(second.current_epoch(), 0);
}

TEST(Resume, AskingForTheSizeDoesNotAdvanceASampler) {
  DataLoader loader(Counting{4},
                    {.num_workers = 1, .sampler = std::make_shared<RotatingSampler>()});
  EXPECT_EQ(loader.size(), 4);
  EXPECT_THAT(indices_of(loader.epoch(0)), ElementsAre(1, 2, 3, 0));
  EXPECT_EQ(loader.size(), 4);
  EXPECT_THAT(indices_of(loader.epoch(1)), ElementsAre(2, 3, 0, 1));
}

TEST(Resume, TheStateIsTheSameBeforeAndAfterTheEpochReportsItsEnd) {
  DataLoader loader(Counting{4}, {.batch_size = 2, .num_workers = 1});
  Epoch epoch = loader.epoch(5);
  epoch.next();
  EXPECT_EQ(loader.current_epoch(), 5);
  epoch.next();
  const std::string before = loader.state();
  EXPECT_FALSE(epoch.next());
  EXPECT_EQ(loader.state(), before);
  EXPECT_EQ(loader.current_epoch(), 6);
}

TEST(Resume, WithAnotherWorldSizeEveryRemainingSampleComesOnce) {
  std::vector<std::size_t> lengths(101);
  std::iota(lengths.begin(), lengths.end(), 0);
  for (const auto& sampler : {shuffled_sampler(), bucketed_sampler(lengths, 3)}) {
    const auto make = [&](int rank, int world_size, std::size_t batch_size) {
      return DataLoader(Counting{101}, {.batch_size = batch_size,
                                        .num_workers = 0,
                                        .sampler = sampler,
                                        .rank = rank,
                                        .world_size = world_size,
                                        .uneven = Uneven::exact});
    };
    std::vector<std::int64_t> seen;
    std::vector<std::string> states;
    for (int rank = 0; rank < 2; ++rank) {
      DataLoader loader = make(rank, 2, 4);
      Epoch epoch = loader.epoch(1);
      for (int step = 0; step < 3; ++step) {
        const Batch batch = epoch.next().value_or(Batch{});
        seen.insert(seen.end(), batch.indices().begin(), batch.indices().end());
      }
      states.push_back(loader.state());
    }
    EXPECT_EQ(states[0], states[1]);
    for (int rank = 0; rank < 3; ++rank) {
      DataLoader loader = make(rank, 3, 5);
      loader.load_state(states[0]);
      const auto rest = indices_of(loader.epoch(loader.current_epoch()));
      seen.insert(seen.end(), rest.begin(), rest.end());
    }
    std::sort(seen.begin(), seen.end());
    EXPECT_EQ(seen, first_numbers(101));
  }
}

TEST(Resume, LoadsNoSampleBeforeItsPlaceInAHugeEpoch) {
  std::size_t loads = 0;
  const Counting huge{std::size_t{1} << 50, 0, [&](std::size_t) { ++loads; }};
  DataLoader loader(huge, {.batch_size = 8, .shuffle = true, .num_workers = 0});
  loader.epoch(0).next();
  std::string state = loader.state();
  state.replace(state.find("\"position\":8"), 12, "\"position\":1125899906842620");
  loader.load_state(state);
  EXPECT_THAT(indices_of(loader.epoch(0)), SizeIs(4));
  EXPECT_EQ(loads, 12);
}

TEST(Resume, VersionOneStatesKeepTheirOrderAndDraws) {
  DataLoader loader(Counting{10}, {.batch_size = 3, .shuffle = true, .num_workers = 0});
  const CapturedLog log;
  loader.load_state(
      R"({"format":"pinfeed-state","version":1,"kind":"indexed","fingerprint":"92596506448849bd","seed":"42","epoch":2,"position":3,"samples":10,"global_batch_size":3,"sampler":"shuffled","sampler_state":""})");
  const Batch batch = loader.epoch(loader.current_epoch()).next().value_or(Batch{});
  EXPECT_THAT(values_of<std::int64_t>(batch["index"]), ElementsAre(0, 9, 2));
  EXPECT_EQ(batch["draw"].host<std::uint64_t>()[0], 14494005133827195222U);
  EXPECT_THAT(log.notes(), ElementsAre(says("seed, 42")));
}

TEST(Resume, RefusesAnotherDataSetsOrOrdersStateWithTheReason) {
  struct Named : Counting {
    std::uint64_t files = 0;
    std::uint64_t fingerprint() const { return files; }
  };
  const LoaderOptions options{.num_workers = 0};
  const std::string state = DataLoader(Named{{}, 1}, options).state();
  const auto refusal = [&](AnyDataset dataset, const LoaderOptions& own) {
    return error_of([&] { DataLoader(std::move(dataset), own).load_state(state); });
  };
  EXPECT_THAT(refusal(Named{{99}, 1}, options), says("another data set", "100", "99"));
  EXPECT_THAT(refusal(Named{{}, 2}, options), says("another data set", "differ"));
  EXPECT_THAT(refusal(Named{{}, 1}, {.shuffle = true, .num_workers = 0}),
              says("another order", "sequential", "shuffled"));
  EXPECT_THAT(
      error_of([&] {
        DataLoader(Sentences{100}, options).load_state(DataLoader(Counting{}, options).state());
      }),
      says("another data set"));
}

TEST(Resume, ADamagedStateIsRefusedAndChangesNothing) {
  DataLoader loader(Counting{}, {.batch_size = 7, .num_workers = 0});
  loader.epoch(2).next();
  const std::string state = loader.state();
  for (std::size_t length = 0; length < state.size(); ++length) {
    EXPECT_THROW(loader.load_state(state.substr(0, length)), Error);
  }
  const auto edited = [&](const std::string& from, const std::string& to) {
    return error_of(
        [&] { loader.load_state(std::string(state).replace(state.find(from), from.size(), to)); });
  };
  EXPECT_THAT(edited("\"version\":1", "\"version\":2"), says("version 2", "Upgrade"));
  EXPECT_THAT(edited("\"position\":7", "\"position\":-7"), says("\"position\""));
  EXPECT_THAT(edited("\"epoch\"", "\"era\""), says("\"epoch\" is missing"));
  EXPECT_THAT(error_of([&] { loader.load_state(std::string(100'000, '[')); }), says("nested"));
  EXPECT_EQ(loader.state(), state);
  loader.load_state("\xef\xbb\xbf" + state + "\r\n");
  EXPECT_EQ(loader.state(), state);
}

TEST(Resume, RefusesAnEpochThatWouldDropOrRepeatSamples) {
  DataLoader loader(Counting{}, {.batch_size = 10, .num_workers = 0});
  loader.epoch(4).next();
  loader.load_state(loader.state());
  EXPECT_THAT(error_of([&] { loader.epoch(0); }), says("epoch 4", "repeat", "current_epoch"));
  EXPECT_THAT(error_of([&] { loader.epoch(5); }), says("epoch 4", "drop", "epoch(4)"));
  EXPECT_THAT(indices_of(loader.epoch(4)), SizeIs(90));

  const std::string between_epochs = loader.state();
  loader.load_state(between_epochs);
  EXPECT_THAT(error_of([&] { loader.epoch(4); }), says("epoch 5", "repeat"));
  EXPECT_EQ(indices_of(loader.epoch(7)), first_numbers(100));
  loader.load_state(between_epochs);
  loader.epoch(5);
  EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(100));
}

TEST(Resume, RefusesOnceToRestartAnEpochThatWasPeekedAtAfterLoading) {
  DataLoader loader(Counting{}, {.batch_size = 10, .num_workers = 0});
  loader.epoch(0).next();
  const std::string state = loader.state();
  loader.load_state(state);
  loader.epoch(0).next();
  EXPECT_THAT(error_of([&] { loader.epoch(0); }), says("left before its end", "load it again"));
  EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(100));

  loader.load_state(state);
  loader.epoch(0).next();
  EXPECT_EQ(indices_of(loader.epoch(1)), first_numbers(100));
}

TEST(Resume, KeepsTheLanesThatTheBlockShuffleChoseAtTheFirstStart) {
  const auto loader = [](OrAutomatic<std::size_t> lanes, int ranks, std::size_t samples = 1 << 20) {
    return DataLoader(Counting{samples}, {.batch_size = 64,
                                          .num_workers = 0,
                                          .sampler = block_shuffled_sampler(16, lanes),
                                          .rank = 0,
                                          .world_size = ranks});
  };
  const CapturedLog log;
  EXPECT_THAT(loader(automatic, 1).state(), says("lanes=256\""));
  EXPECT_THAT(loader(automatic, 6).state(), says("lanes=1536\""));
  EXPECT_THAT(loader(automatic, 6, 1000).state(), says("lanes=258\""));
  EXPECT_THAT(loader(automatic, 4096).state(), says("lanes=65536\""));
  EXPECT_THAT(log.warnings(), IsEmpty());

  for (const std::size_t lanes : {256, 16384}) {
    DataLoader first = lanes == 256 ? loader(256, 64) : loader(automatic, 64);
    first.epoch(0).next();
    DataLoader resumed = loader(automatic, 2);
    DataLoader reference = loader(lanes, 2);
    resumed.load_state(first.state());
    reference.load_state(first.state());
    for (const int epoch : {0, 1}) {
      EXPECT_EQ(values_of<std::int64_t>(resumed.epoch(epoch).next().value_or(Batch{})["index"]),
                values_of<std::int64_t>(reference.epoch(epoch).next().value_or(Batch{})["index"]));
    }
    EXPECT_EQ(resumed.state(), reference.state());
    EXPECT_THAT(error_of([&] { loader(512, 2).load_state(first.state()); }), says("another order"));
  }
}

TEST(Resume, TellsWhichRowsArePadding) {
  for (int ranks = 1; ranks <= 12; ++ranks) {
    std::vector<std::int64_t> counted;
    for (int rank = 0; rank < ranks; ++rank) {
      DataLoader loader(Counting{10}, {.batch_size = 2,
                                       .shuffle = true,
                                       .num_workers = 0,
                                       .rank = rank,
                                       .world_size = ranks,
                                       .on_error = OnError::skip});
      for (const Batch& batch : loader.epoch(0)) {
        const auto real = batch.indices().first(batch.size() - batch.padding_rows());
        counted.insert(counted.end(), real.begin(), real.end());
        for (std::size_t row = 0; row < batch.size(); ++row) {
          EXPECT_EQ(batch["valid"].host<bool>()[row], row < real.size());
        }
        EXPECT_THAT(batch.skipped_rows(), SizeIs(0));
      }
    }
    std::sort(counted.begin(), counted.end());
    EXPECT_EQ(counted, first_numbers(10)) << ranks << " ranks";
  }
}

TEST(Resume, BetweenEpochsHoldsWhatTheSamplerHasLearnedSince) {
  const auto sampler = std::make_shared<RotatingSampler>();
  DataLoader loader(Counting{4}, {.num_workers = 0, .sampler = sampler});
  EXPECT_EQ(loader.size(), 4);
  sampler->calls = 1;
  EXPECT_THAT(indices_of(loader.epoch(0)), ElementsAre(2, 3, 0, 1));
  sampler->calls = 0;
  DataLoader resumed(Counting{4},
                     {.num_workers = 0, .sampler = std::make_shared<RotatingSampler>()});
  resumed.load_state(loader.state());
  EXPECT_THAT(indices_of(resumed.epoch(1)), ElementsAre(1, 2, 3, 0));
}

TEST(Resume, CountsNoBatchThatALoopSteppedToButNeverLookedAt) {
  DataLoader loader(Counting{}, {.batch_size = 2, .num_workers = 1});
  Epoch epoch = loader.epoch(0);
  auto batch = epoch.begin();
  for (int step = 0; step < 3; ++step, ++batch) EXPECT_EQ(batch->indices()[0], 2 * step);
  EXPECT_THAT(loader.state(), says("\"position\":6,"));
}

TEST(Sharding, RefusesAWorldSizeWithoutARank) {
  const ScopedVariable rank("RANK", "x");
  const ScopedVariable size("WORLD_SIZE", "4");
  EXPECT_THAT(error_of([] { DataLoader{Counting{}}; }), says("WORLD_SIZE is 4", "set RANK"));
}

}  // namespace
}  // namespace pinfeed::test
