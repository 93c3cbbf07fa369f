#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <pinfeed/dataset.hpp>
#include <pinfeed/vision/annotations.hpp>
#include <pinfeed/vision/image.hpp>
#include <pinfeed/vision/transform.hpp>

namespace pinfeed::vision {

class AnnotatedImages;

namespace detail {
struct Recipe;
class AnnotationWriter;
class ImageCache;
struct StoredImage;
}  // namespace detail

/// Turns an encoded image into the fields of a sample, on the CPU or on the loader's GPU.
///
/// Hold one in your own data set, and forward prepare(), schema() and device_stages() to it. Call
/// one of the load functions once in each get(). A data set may hold several pipelines, if their
/// fields have different names.
class ImagePipeline {
 public:
  /// Throws Error, naming the step, for a transform that cannot work.
  ImagePipeline(Transform transform, const DecodeOptions& options = {});
  /// Several views of one decode, each with its own field and its own draws.
  ImagePipeline(std::vector<Transform> views, const DecodeOptions& options = {});

  /// A copy that also writes these fields, from the annotations that each load is given.
  /// Throws Error for a transform with the step Apply, which they cannot follow.
  ImagePipeline with_annotations(const AnnotationFields& fields) const;

  void prepare(const LoaderInfo& loader);
  /// What workers write. On a GPU, and for sizes that vary, the device stage makes the views'
  /// fields from that.
  Schema schema() const;
  std::vector<DeviceStage> device_stages() const;

  /// Each throws SampleError with the cause, and load_file() puts the path before it.
  void load(std::span<const std::byte> file, Sample& out,
            const Annotations& annotations = {}) const;
  void load_file(const std::string& path, Sample& out, const Annotations& annotations = {}) const;
  /// `read` fills the memory that the file is decoded from, which saves a copy.
  void load(std::size_t size_bytes, const std::function<void(std::span<std::byte>)>& read,
            Sample& out, const Annotations& annotations = {}) const;

  const DecodeOptions& options() const noexcept;

 private:
  friend class AnnotatedImages;
  friend class ImageFolder;
  friend class ImageShards;

  bool may_flip() const noexcept;
  bool has_mosaic() const noexcept;
  /// As with_annotations(), for masks that load_with_mask() reads.
  ImagePipeline with_annotation_files(const AnnotationFields& fields) const;
  void load_with_mask(const std::string& path, const std::string& mask_path, Sample& out,
                      Annotations annotations) const;
  void load_mosaic(const AnnotatedImages& images, std::size_t index, Sample& out) const;
  /// Through the loader's memory cache, if it has one.
  void load(const detail::StoredImage& image, Sample& out,
            const Annotations& annotations = {}) const;

  std::shared_ptr<const detail::Recipe> recipe_;
  std::shared_ptr<const detail::AnnotationWriter> annotation_writer_;
  std::shared_ptr<const detail::ImageCache> cache_;
  bool on_gpu_ = false;
};

}  // namespace pinfeed::vision
