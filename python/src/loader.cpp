#include <pinfeed/sampler.hpp>

#include "bindings.hpp"
#include "guarded.hpp"
#include "loader/loader.hpp"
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

using detail::SeekableLoader;
using NativeLoader = Guarded<SeekableLoader>;

void make_loader(NativeLoader* self, const AnyDataset& dataset, const nb::dict& settings,
                 const SamplerHandle* sampler) {
  LoaderOptions options = to_options(settings);
  if (sampler != nullptr) options.sampler = sampler->sampler;
  new (self) NativeLoader([&] { return detail::make_indexed_loader(dataset, options); });
}

std::optional<Batch> next_batch(NativeLoader& self, std::uint64_t pass, std::uintptr_t stream) {
  return self.change([&](SeekableLoader& loader) {
    loader.engine().set_stream(stream_at(stream));
    return loader.next(pass);
  });
}

std::vector<Tensor> fields_of(const Batch& batch) {
  return {batch.fields().begin(), batch.fields().end()};
}

template <auto Member, class... Arguments>
auto ask(NativeLoader& self, Arguments... arguments) {
  return self.inspect([&](SeekableLoader& loader) { return (loader.*Member)(arguments...); });
}

template <auto Member, class... Arguments>
auto tell(NativeLoader& self, Arguments... arguments) {
  return self.change(
      [&](SeekableLoader& loader) { return (loader.*Member)(std::move(arguments)...); });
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
  module.def(
      "fingerprint", [](const AnyDataset& dataset) { return dataset.fingerprint(); }, WithoutGil());
  nb::class_<Batch>(module, "Batch")
      .def_prop_ro("fields", &fields_of)
      .def_prop_ro("padding_rows", &Batch::padding_rows);
  using L = SeekableLoader;
  nb::class_<NativeLoader>(module, "Loader")
      .def("__init__", &make_loader, "dataset"_a, "settings"_a, "sampler"_a.none())
      .def("begin", &tell<&L::begin, std::int64_t>)
      .def("begin_order",
           &tell<&L::begin_order, std::vector<std::size_t>, std::int64_t, std::size_t>, "indices"_a,
           "key"_a, "first_batch"_a)
      .def("refuse_after_peek", &tell<&L::refuse_after_peek, std::int64_t>)
      .def("next_batch", &next_batch)
      .def("next",
           [](NativeLoader& self, std::uint64_t pass, std::uintptr_t stream) {
             const std::optional<Batch> batch = next_batch(self, pass, stream);
             return batch ? std::optional(fields_of(*batch)) : std::nullopt;
           })
      .def("size", &tell<&L::batch_count>)
      .def("current_epoch", &ask<&L::current_epoch>)
      .def("state", &ask<&L::state_before, std::size_t>, "held_back"_a = 0)
      .def("state_at", &tell<&L::state_at, std::int64_t, std::size_t>, "epoch"_a, "batches"_a)
      .def("load_state", &tell<&L::load_state, std::string>)
      .def(
          "seek",
          [](NativeLoader& self, std::int64_t epoch, std::size_t batches) {
            self.change([&](L& loader) { loader.load_state(loader.state_at(epoch, batches)); });
          },
          "epoch"_a, "batches"_a)
      .def("worker_pids",
           [](NativeLoader& self) {
             return self.inspect([](L& loader) { return loader.engine().worker_pids(); });
           })
      .def("stats", [](NativeLoader& self) { return to_dict(ask<&L::stats>(self)); })
      .def("device", [](NativeLoader& self) { return ask<&L::device>(self).name(); })
      .def("shard",
           [](NativeLoader& self) {
             const LoaderOptions options = ask<&L::options>(self);
             return nb::make_tuple(options.rank.value_or(0), options.world_size.value_or(1));
           })
      .def("pins", [](NativeLoader& self) { return ask<&L::options>(self).pin_memory == true; })
      .def("close", &NativeLoader::close);
}

}  // namespace pinfeed::python
