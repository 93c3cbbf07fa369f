#pragma once

#include <filesystem>

/// Labelled JPEGs in a temporary folder that goes away with this object. Each shows a few discs,
/// and its class is the colour of the largest.
class ToyPhotos {
 public:
  ToyPhotos();
  ToyPhotos(const ToyPhotos&) = delete;
  ToyPhotos& operator=(const ToyPhotos&) = delete;
  ~ToyPhotos();

  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
};
