#pragma once

#include <utility>

#include <pinfeed/dataset.hpp>

namespace pinfeed::sources {

/// Passes every member on to the data set inside. A derived type hides those that it changes.
class DatasetWrapper {
 public:
  explicit DatasetWrapper(AnyDataset inner) : inner_(std::move(inner)) {}

  std::size_t size() const { return inner_.size(); }
  Schema schema() const { return inner_.schema(); }
  void get(std::size_t index, Sample& out) const { inner_.get(index, out); }
  void prepare(const LoaderInfo& loader) { inner_.prepare(loader); }
  bool has_init_worker() const { return inner_.has_init_worker(); }
  void init_worker(const WorkerInfo& worker) { inner_.init_worker(worker); }
  bool has_get_batch() const { return inner_.has_get_batch(); }
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    inner_.get_batch(indices, out);
  }
  void will_need(std::size_t index) const { inner_.will_need(index); }
  void locate(std::size_t index, ByteRanges& ranges) const { inner_.locate(index, ranges); }
  bool is_remote() const { return inner_.is_remote(); }
  std::string describe(std::size_t index) const { return inner_.describe(index); }
  std::uint64_t fingerprint() const { return inner_.fingerprint(); }
  std::uint64_t content_fingerprint(std::size_t reads) const {
    return inner_.content_fingerprint(reads);
  }
  std::vector<DeviceStage> device_stages() const { return inner_.device_stages(); }
  LabelNames label_names() const { return inner_.label_names(); }

 private:
  AnyDataset inner_;
};

}  // namespace pinfeed::sources
