#include <pinfeed/data_loader.hpp>

#include <utility>

#include <pinfeed/detail/loader.hpp>

namespace pinfeed {

Epoch::Epoch(std::shared_ptr<detail::Loader> loader, std::uint64_t pass)
    : loader_(std::move(loader)), pass_(pass) {}

Epoch::Iterator Epoch::begin() {
  current_.reset();
  Iterator first;
  first.epoch_ = this;
  return first;
}

Epoch::Iterator& Epoch::Iterator::operator++() {
  epoch_->current();
  epoch_->current_.reset();
  return *this;
}

const Batch& Epoch::current() {
  if (!current_) current_ = next().value_or(Batch{});
  return *current_;
}

std::optional<Batch> Epoch::next() { return loader_->next(pass_); }

DataLoader::DataLoader(AnyDataset dataset, const LoaderOptions& options)
    : loader_(detail::make_indexed_loader(std::move(dataset), options)) {}

DataLoader::DataLoader(StreamDataset stream, const LoaderOptions& options)
    : loader_(detail::make_stream_loader(std::move(stream), options)) {}

Epoch DataLoader::epoch(std::int64_t number) { return {loader_, loader_->begin(number)}; }

std::int64_t DataLoader::current_epoch() const noexcept { return loader_->current_epoch(); }

std::size_t DataLoader::size() const { return loader_->batch_count(); }

const Schema& DataLoader::schema() const noexcept { return loader_->schema(); }

Device DataLoader::device() const noexcept { return loader_->device(); }

const LoaderOptions& DataLoader::options() const noexcept { return loader_->options(); }

void DataLoader::set_stream(Stream stream) noexcept { loader_->set_stream(stream); }

std::string DataLoader::state() const { return loader_->state(); }

void DataLoader::load_state(std::string_view state) { loader_->load_state(state); }

LoaderStats DataLoader::stats() const { return loader_->stats(); }

std::vector<int> DataLoader::worker_pids() const { return loader_->worker_pids(); }

}  // namespace pinfeed
