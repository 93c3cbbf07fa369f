#include "kernels/jpeg_files.hpp"

#include <cstdio>
#include <cstdlib>
#include <random>
#include <stdexcept>

#include <jpeglib.h>

#include <jerror.h>

namespace pinfeed::test {
namespace {

std::vector<std::uint8_t> paint_row(const JpegRecipe& recipe, int y, std::minstd_rand& random) {
  const int channels = recipe.sampling.components;
  std::vector<std::uint8_t> row(static_cast<std::size_t>(recipe.width) * channels, 250);
  if (recipe.scene == Scene::flat || (recipe.scene == Scene::page && y % 400 < 370)) return row;
  std::uint8_t* out = row.data();
  for (int x = 0; x < recipe.width; ++x) {
    std::uint32_t grain = random() >> 4;
    for (int c = 0; c < channels; ++c, grain >>= 8) {
      const int patch = (x / (5 + 6 * c) + y / (13 - 3 * c)) % 3 * 90;
      const int photo = patch + (x * (c + 1) + y * 2) % 60 + static_cast<int>(grain % 16);
      *out++ = static_cast<std::uint8_t>(recipe.scene == Scene::noise ? grain : photo);
    }
  }
  return row;
}

void apply_recipe(const JpegRecipe& recipe, jpeg_compress_struct& info) {
  const Sampling& sampling = recipe.sampling;
  info.image_width = recipe.width;
  info.image_height = recipe.height;
  info.input_components = sampling.components;
  info.in_color_space = sampling.components == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&info);
  if (recipe.rgb) jpeg_set_colorspace(&info, JCS_RGB);
  jpeg_set_quality(&info, recipe.quality, FALSE);
  for (int c = 0; c < sampling.components; ++c) {
    jpeg_component_info& component = info.comp_info[c];
    component.h_samp_factor = c == 0 ? sampling.luma_across : sampling.chroma_across;
    component.v_samp_factor = c == 0 ? sampling.luma_down : sampling.chroma_down;
    if (recipe.three_tables) component.dc_tbl_no = component.ac_tbl_no = c;
  }
  if (recipe.copied_tables) {
    *info.dc_huff_tbl_ptrs[1] = *info.dc_huff_tbl_ptrs[0];
    *info.ac_huff_tbl_ptrs[1] = *info.ac_huff_tbl_ptrs[0];
  }
  info.restart_interval = recipe.restart_interval;
  info.optimize_coding = recipe.optimised ? TRUE : FALSE;
  if (recipe.progressive) jpeg_simple_progression(&info);
}

}  // namespace

const std::vector<Sampling>& covered_samplings() {
  static const std::vector<Sampling> all{
      {1},       {3, 1, 1},       {3, 2, 1},       {3, 2, 2},      {3, 1, 2},
      {1, 2, 2}, {3, 2, 2, 1, 2}, {3, 2, 2, 2, 1}, {3, 1, 2, 1, 2}};
  return all;
}

std::string make_jpeg(const JpegRecipe& recipe) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.output_message = [](j_common_ptr /*info*/) {};
  jpeg_create_compress(&info);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &bytes, &size);
  apply_recipe(recipe, info);
  jpeg_start_compress(&info, TRUE);
  std::minstd_rand random(recipe.width * 1000 + recipe.height);
  for (int y = 0; y < recipe.height; ++y) {
    std::vector<std::uint8_t> row = paint_row(recipe, y, random);
    JSAMPROW pointer = row.data();
    jpeg_write_scanlines(&info, &pointer, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return file;
}

std::optional<std::vector<std::uint8_t>> libjpeg_pixels(const std::string& file) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr /*info*/) { throw std::runtime_error("libjpeg failed"); };
  errors.emit_message = [](j_common_ptr common, int level) {
    if (level < 0 && common->err->msg_code != JWRN_JFIF_MAJOR) common->err->error_exit(common);
  };
  jpeg_create_decompress(&info);
  std::optional<std::vector<std::uint8_t>> pixels;
  try {
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_read_header(&info, TRUE);
    info.out_color_space = JCS_RGB;
    jpeg_start_decompress(&info);
    const std::size_t pitch = std::size_t{3} * info.output_width;
    pixels.emplace(pitch * info.output_height);
    while (info.output_scanline < info.output_height) {
      JSAMPROW row = pixels->data() + pitch * info.output_scanline;
      jpeg_read_scanlines(&info, &row, 1);
    }
    jpeg_finish_decompress(&info);
  } catch (const std::runtime_error&) {
    pixels.reset();
  }
  jpeg_destroy_decompress(&info);
  return pixels;
}

}  // namespace pinfeed::test
