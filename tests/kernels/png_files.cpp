#include "kernels/png_files.hpp"

#include <zlib.h>

#include <array>
#include <cstdlib>

#include <pinfeed/error.hpp>

#include "decode/png/libpng_reader.hpp"

namespace pinfeed::test {
namespace {

int draw_below(Rng& rng, std::size_t count) { return static_cast<int>(rng() % count); }

std::string png_number(std::size_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string framed_chunk(const std::string& named) {
  const auto* bytes = reinterpret_cast<const Bytef*>(named.data());
  return png_number(named.size() - 4) + named + png_number(crc32_z(0, bytes, named.size()));
}

/// As the specification words it.
int png_prediction(int filter, int a, int b, int c) {
  const int p = a + b - c;
  const int pa = std::abs(p - a);
  const int pb = std::abs(p - b);
  const int pc = std::abs(p - c);
  return std::array{0, a, b, (a + b) / 2, pa <= pb && pa <= pc ? a : pb <= pc ? b : c}.at(filter);
}

int draw_sample(const PngSpec& spec, int x, int y, int channel, Rng& rng) {
  const int level = spec.content == PngSpec::Content::noise ? draw_below(rng, 65536)
                    : spec.content == PngSpec::Content::photo
                        ? 300 * x + 170 * y + 9000 * channel + draw_below(rng, 2000)
                        : 12345 * ((x + y / 4) / 70 + 3 * (y / 19) + channel);
  return level % 65536 >> (16 - spec.bits);
}

}  // namespace

PngSpec draw_png_spec(Rng& rng, int longest) {
  using enum PngColour;
  constexpr std::array<std::pair<PngColour, int>, 15> kKinds{{{grey, 1},
                                                              {grey, 2},
                                                              {grey, 4},
                                                              {grey, 8},
                                                              {grey, 16},
                                                              {palette, 1},
                                                              {palette, 2},
                                                              {palette, 4},
                                                              {palette, 8},
                                                              {rgb, 8},
                                                              {rgb, 16},
                                                              {grey_alpha, 8},
                                                              {grey_alpha, 16},
                                                              {rgba, 8},
                                                              {rgba, 16}}};
  const auto [colour, bits] = kKinds.at(draw_below(rng, kKinds.size()));
  return {.width = 1 + draw_below(rng, longest),
          .height = 1 + draw_below(rng, longest),
          .colour = colour,
          .bits = bits,
          .content = static_cast<PngSpec::Content>(draw_below(rng, 3)),
          .filter = std::max(draw_below(rng, 10) - 5, -1),
          .level = draw_below(rng, 10),
          .strategy = std::max(draw_below(rng, 8) - 3, 0),
          .memory_level = 6 + draw_below(rng, 4),
          .chunk_bytes = std::array<std::size_t, 5>{0, 1, 37, 8192, 1 << 30}.at(draw_below(rng, 5)),
          .seed = rng()};
}

std::string MadePng::file() const {
  Rng rng(spec.seed);
  std::string file = head;
  for (std::size_t at = 0, length = 0; at < stream.size(); at += length) {
    length = spec.chunk_bytes != 0 ? spec.chunk_bytes : draw_below(rng, 1 << draw_below(rng, 13));
    file += framed_chunk("IDAT" + stream.substr(at, length));
  }
  return file + framed_chunk("IEND");
}

void MadePng::compress() {
  z_stream packer{};
  deflateInit2(&packer, spec.level, Z_DEFLATED, 15, spec.memory_level, spec.strategy);
  stream.assign(2 * rows.size() + std::size_t{32} * spec.height + 64, 0);
  packer.next_in = reinterpret_cast<Bytef*>(rows.data());
  packer.next_out = reinterpret_cast<Bytef*>(stream.data());
  packer.avail_out = static_cast<uInt>(stream.size());
  for (int y = 0; y < spec.height; ++y) {
    packer.avail_in = static_cast<uInt>(rows.size() / spec.height);
    deflate(&packer, spec.flush);
  }
  packer.avail_in = static_cast<uInt>(rows.size() % spec.height);
  deflate(&packer, Z_FINISH);
  stream.resize(packer.total_out);
  deflateEnd(&packer);
}

MadePng make_png(const PngSpec& spec) {
  Rng rng(spec.seed);
  MadePng png{spec, "\x89PNG\r\n\x1a\n", {}, {}, {}, {}};
  png.head += framed_chunk(
      "IHDR" + png_number(spec.width) + png_number(spec.height) +
      std::string{static_cast<char>(spec.bits), static_cast<char>(spec.colour), 0, 0, 0});
  // It may be shorter than the indices reach, which then stand for black.
  std::string palette;
  if (spec.colour == PngColour::palette) {
    palette.resize(std::size_t{3} * (1 + draw_below(rng, 1 << spec.bits)));
    for (char& level : palette) level = static_cast<char>(rng());
    png.head += framed_chunk("PLTE" + palette);
    if (draw_below(rng, 2) == 0) png.head += framed_chunk("tRNS\x40");
    palette.resize(768);
  }

  const int channels = std::array{1, 0, 3, 1, 2, 0, 4}.at(static_cast<int>(spec.colour));
  const int unit = std::max(channels * spec.bits / 8, 1);
  std::vector<std::uint8_t> above(unit + (spec.width * channels * spec.bits + 7) / 8);
  for (int y = 0; y < spec.height; ++y) {
    std::vector<std::uint8_t> row(above.size());
    int bit = 8 * unit;
    for (int x = 0; x < spec.width; ++x) {
      std::array<int, 4> samples{};
      for (int c = 0; c < channels; ++c, bit += spec.bits) {
        samples.at(c) = draw_sample(spec, x, y, c, rng);
        if (spec.bits == 16) row[bit / 8 + 1] = samples.at(c) & 255;
        row[bit / 8] |= samples.at(c) << (16 - spec.bits) >> (8 + bit % 8);
      }
      png.samples.push_back(samples[0]);
      for (int c = 0; c < 3; ++c) {
        const int sample = samples.at(channels >= 3 ? c : 0);
        png.pixels.push_back(!palette.empty()  ? static_cast<std::uint8_t>(palette[3 * sample + c])
                             : spec.bits == 16 ? sample >> 8
                                               : sample * 255 / ((1 << spec.bits) - 1));
      }
    }
    const int filter = spec.filter >= 0 ? spec.filter : draw_below(rng, 5);
    png.rows += static_cast<char>(filter);
    for (std::size_t i = unit; i < row.size(); ++i)
      png.rows += static_cast<char>(
          row[i] - png_prediction(filter, row[i - unit], above[i], above[i - unit]));
    above = std::move(row);
  }
  png.compress();
  return png;
}

std::string damaged_png(MadePng png, Rng& rng) {
  const auto flip = [&](std::string& bytes, std::size_t within) {
    char& byte = bytes[draw_below(rng, std::min(within, bytes.size()))];
    byte = static_cast<char>(byte ^ 1 << draw_below(rng, 8));
  };
  const std::string rows = png.rows;
  std::string file = png.file();
  switch (draw_below(rng, 11)) {
    case 0:
      flip(file, file.size());
      return file;
    case 1:
      return file.substr(0, draw_below(rng, file.size()));
    case 2:
      return file.substr(0, file.size() - draw_below(rng, 24));
    case 3:
      flip(png.stream, png.stream.size());
      break;
    case 4:
      flip(png.stream, 60);
      break;
    case 5:
      png.stream.resize(png.stream.size() - 1 - draw_below(rng, 6));
      break;
    case 6:
      png.stream += "more";
      break;
    case 7:
      ++png.stream.back();
      break;
    case 8:
      png.rows[rows.size() / png.spec.height * draw_below(rng, png.spec.height)] = 5;
      break;
    case 9:
      png.rows.pop_back();
      break;
    default:
      png.rows += '\0';
  }
  if (png.rows != rows) png.compress();
  return png.file();
}

std::optional<std::vector<std::uint8_t>> libpng_pixels(const std::string& file) try {
  namespace images = vision::detail;
  const images::FileBytes bytes(file);
  images::Scratch<images::Pixel> memory;
  const vision::Size size = images::read_image_header(bytes, {}).size;
  return images::to_image(images::decode_with_libpng(bytes, size, memory), 3).pixels;
} catch (const SampleError&) {
  return std::nullopt;
}

}  // namespace pinfeed::test
