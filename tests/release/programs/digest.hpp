#pragma once

#include <cstdint>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include <pinfeed/data_loader.hpp>

/// FNV-1a.
class Digest {
 public:
  void add(const std::string& bytes) {
    for (const char byte : bytes)
      value_ = (value_ ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }

  /// The name, dtype, shape and bytes of every field, in the order of their names.
  void add(const pinfeed::Batch& batch) {
    std::map<std::string, std::string> fields;
    for (const pinfeed::Tensor& field : batch.fields()) {
      std::string& text = fields[field.name()];
      text.resize(field.size_bytes());
      field.copy_to_host(std::as_writable_bytes(std::span(text)));
      text += pinfeed::name_of(field.dtype());
      for (const std::int64_t side : field.shape()) text += "," + std::to_string(side);
    }
    for (const auto& [name, text] : fields) add(name + text);
  }

  void print(const std::string& name) const {
    std::cout << name << ": " << value_ << '\n' << std::flush;
  }

 private:
  std::uint64_t value_ = 0xcbf29ce484222325;
};

/// Prints the digest of the batches from the loader's place to the end of epoch 2.
inline void print_batches(const std::string& name, pinfeed::DataLoader loader) {
  Digest digest;
  for (std::int64_t epoch = loader.current_epoch(); epoch < 3; ++epoch) {
    for (const pinfeed::Batch& batch : loader.epoch(epoch)) digest.add(batch);
  }
  digest.print(name);
}

inline std::string read_text(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// Prints the digests of a whole run, and of the rest of one that the release stopped in epoch 1.
template <class Data>
void print_run_and_rest(const std::string& name, const Data& data,
                        const pinfeed::LoaderOptions& options) {
  using pinfeed::DataLoader;
  print_batches(name, DataLoader(data, options));
  const std::string file = "../recorded/states/" + name + ".json";
  DataLoader resumed(data, options);
  resumed.load_state(read_text(file));
  print_batches(name + ", resumed", std::move(resumed));
}
