#include <pinfeed/data_loader.hpp>
#include <pinfeed/sampler.hpp>

#include "bindings.hpp"
#include "guarded.hpp"
#include "rows/slot_layout.hpp"

namespace pinfeed::python {
namespace {

/// The order that a Python sampler has given for the next epoch.
class GivenOrder final : public Sampler {
 public:
  void set(std::vector<std::size_t> indices) {
    indices_ = std::make_shared<const std::vector<std::size_t>>(std::move(indices));
  }
  Order order(const EpochInfo& /*epoch*/) override {
    return {indices_->size(), [indices = indices_](std::size_t at) { return (*indices)[at]; }};
  }
  std::string name() const override { return "given"; }

 private:
  std::shared_ptr<const std::vector<std::size_t>> indices_ =
      std::make_shared<std::vector<std::size_t>>();
};

struct NativeState {
  NativeState(const AnyDataset& dataset, const LoaderOptions& options) : loader(dataset, options) {}

  DataLoader loader;
  std::optional<Epoch> epoch;
  /// Counts the epochs begun, so that an iterator can tell that its own is over.
  std::uint64_t pass = 0;
};

using NativeLoader = Guarded<NativeState>;

void make_loader(NativeLoader* self, const AnyDataset& dataset, const nb::dict& settings,
                 const SamplerHandle* sampler) {
  LoaderOptions options = to_options(settings);
  if (sampler != nullptr) options.sampler = sampler->sampler;
  new (self) NativeLoader([&] { return std::make_shared<NativeState>(dataset, options); });
}

std::uint64_t begin_epoch(NativeLoader& self, std::int64_t number) {
  return self.change([&](NativeState& state) {
    state.epoch = state.loader.epoch(number);
    return ++state.pass;
  });
}

std::optional<std::vector<Tensor>> next_fields(NativeLoader& self, std::uint64_t pass,
                                               std::uintptr_t stream) {
  return self.change([&](NativeState& state) -> std::optional<std::vector<Tensor>> {
    if (!state.epoch || pass != state.pass) {
      throw Error(
          "this epoch is over, since its loader has started another.\n  Use one loader for each "
          "pass that runs at the same time.");
    }
    state.loader.set_stream(stream_at(stream));
    const std::optional<Batch> batch = state.epoch->next();
    if (!batch) return std::nullopt;
    return std::vector<Tensor>(batch->fields().begin(), batch->fields().end());
  });
}

template <auto Member>
auto ask(NativeLoader& self) {
  return self.inspect([](NativeState& state) { return (state.loader.*Member)(); });
}

/// The order that a Loader with this seed would have.
std::vector<std::size_t> order_of(const SamplerHandle& handle, std::size_t size,
                                  std::size_t batch_size, std::uint64_t seed, std::int64_t epoch) {
  const Order order = handle.sampler->order(
      {size, epoch, detail::epoch_rng(seed, epoch, detail::Draws::order), batch_size});
  std::vector<std::size_t> indices(order.size);
  for (std::size_t at = 0; at < order.size; ++at) indices[at] = order.index_at(at);
  return indices;
}

void bind_samplers(nb::module_& module) {
  nb::class_<SamplerHandle>(module, "Sampler", "An order for a loader, in place of shuffle.")
      .def(nb::init<const SamplerHandle&>());
  module.def("order_of", &order_of, WithoutGil());
  module.def(
      "weighted_sampler",
      [](std::vector<double> weights, std::size_t count, bool replacement) {
        return SamplerHandle{weighted_sampler(std::move(weights), count, replacement)};
      },
      "weights"_a, "count"_a = 0, "replacement"_a = true,
      "Draws `count` samples an epoch (0: one per weight), each in proportion to its weight.");
  module.def(
      "bucketed_sampler",
      [](std::vector<std::size_t> lengths, std::size_t window_batches) {
        return SamplerHandle{bucketed_sampler(std::move(lengths), window_batches)};
      },
      "lengths"_a, "window_batches"_a = 100, "Shuffles so that a batch's lengths are alike.");
  module.def("block_shuffled_sampler", [](std::size_t block_samples, std::size_t lanes) {
    return SamplerHandle{block_shuffled_sampler(block_samples, lanes)};
  });
  module.def("given_order", [] { return SamplerHandle{std::make_shared<GivenOrder>()}; });
  module.def("give_order", [](const SamplerHandle& handle, std::vector<std::size_t> indices) {
    dynamic_cast<GivenOrder&>(*handle.sampler).set(std::move(indices));
  });
}

}  // namespace

void bind_loader(nb::module_& module) {
  bind_samplers(module);
  nb::class_<NativeLoader>(module, "Loader")
      .def("__init__", &make_loader, "dataset"_a, "settings"_a, "sampler"_a.none())
      .def("begin", &begin_epoch)
      .def("next", &next_fields)
      .def("size",
           [](NativeLoader& self) {
             return self.change([](NativeState& state) { return state.loader.size(); });
           })
      .def("current_epoch", &ask<&DataLoader::current_epoch>)
      .def("state", &ask<&DataLoader::state>)
      .def("worker_pids", &ask<&DataLoader::worker_pids>)
      .def("stats", [](NativeLoader& self) { return to_dict(ask<&DataLoader::stats>(self)); })
      .def("device", [](NativeLoader& self) { return ask<&DataLoader::device>(self).name(); })
      .def("shard",
           [](NativeLoader& self) {
             const LoaderOptions options = ask<&DataLoader::options>(self);
             return nb::make_tuple(options.rank.value_or(0), options.world_size.value_or(1));
           })
      .def("pins",
           [](NativeLoader& self) {
             return ask<&DataLoader::options>(self).pin_memory.value_or(false);
           })
      .def("load_state",
           [](NativeLoader& self, const std::string& text) {
             self.change([&](NativeState& state) { state.loader.load_state(text); });
           })
      .def("close", &NativeLoader::close);
}

}  // namespace pinfeed::python
