#include <nanobind/stl/string_view.h>

#include <pinfeed/detail/loader.hpp>
#include <pinfeed/sampler.hpp>

#include "bindings.hpp"
#include "guarded.hpp"

namespace pinfeed::python {
namespace {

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
    loader.set_stream(stream_at(stream));
    return loader.next(pass);
  });
}

void bind_samplers(nb::module_& module) {
  nb::class_<SamplerHandle>(module, "Sampler", "An order for a loader, in place of shuffle.")
      .def(nb::init<const SamplerHandle&>());
  module.def(
      "order_of",
      [](const SamplerHandle& handle, std::size_t size, std::size_t batch_size, std::uint64_t seed,
         std::int64_t epoch) {
        return detail::order_of(*handle.sampler, size, batch_size, seed, epoch);
      },
      WithoutGil());
  module.def("batches_of", [](const SamplerHandle& handle, std::size_t size,
                              const nb::dict& settings, std::int64_t epoch) {
    LoaderOptions options = to_options(settings);
    options.sampler = handle.sampler;
    return detail::batches_of(options, size, epoch);
  });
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
  module.def(
      "block_shuffled_sampler",
      [](std::size_t block_samples, std::optional<std::size_t> lanes) {
        return SamplerHandle{lanes ? block_shuffled_sampler(block_samples, *lanes)
                                   : block_shuffled_sampler(block_samples)};
      },
      "block_samples"_a, "lanes"_a.none());
}

}  // namespace

void bind_loader(nb::module_& module) {
  bind_samplers(module);
  module.def(
      "fingerprint", [](const AnyDataset& dataset) { return dataset.fingerprint(); }, WithoutGil());
  nb::class_<Batch>(module, "Batch")
      .def_prop_ro("fields", &fields_of)
      .def_prop_ro("padding_rows", &Batch::padding_rows);
  module.def(
      "content_fingerprint",
      [](const AnyDataset& dataset, std::size_t reads) {
        return dataset.content_fingerprint(reads);
      },
      WithoutGil());
  using L = SeekableLoader;
  const auto method = [](auto member) { return NativeLoader::method(member); };
  nb::class_<NativeLoader>(module, "Loader")
      .def("__init__", &make_loader, "dataset"_a, "settings"_a, "sampler"_a.none())
      .def("begin", method(&L::begin))
      .def("begin_order", method(&L::begin_order), "indices"_a, "key"_a, "first_batch"_a)
      .def("next_batch", &next_batch)
      .def("size", method(&L::batch_count))
      .def("current_epoch", method(&L::current_epoch))
      .def("state", method(&L::state))
      .def("state_at", method(&L::state_at), "epoch"_a, "batches"_a)
      .def("seek", method(&L::seek), "epoch"_a, "batches"_a)
      .def("load_state", method(&L::load_state))
      .def("worker_pids", method(&L::worker_pids))
      .def("stats", [=](NativeLoader& self) { return to_dict(method(&L::stats)(self)); })
      .def("device", [=](NativeLoader& self) { return method(&L::device)(self).name(); })
      .def("list_fields",
           [=](NativeLoader& self) {
             std::vector<std::string> names;
             for (const Field& field : method (&L::schema)(self)) {
               if (field.collate == Collate::list) names.push_back(field.name);
             }
             return names;
           })
      .def("shard",
           [=](NativeLoader& self) {
             const LoaderOptions options = method(&L::options)(self);
             return nb::make_tuple(options.rank.value_or(0), options.world_size.value_or(1));
           })
      .def("close", &NativeLoader::close);
}

}  // namespace pinfeed::python
