#pragma once

#include <chrono>

#include <pinfeed/video.hpp>

/// The clips a second that NVDEC gives with nothing else to do. Their packets are in memory, the
/// decoders are kept, and only the wanted frames are mapped. No pixel is read.
double nvdec_ceiling(const pinfeed::FileList& files, const pinfeed::video::ClipOptions& options,
                     pinfeed::Device device, int threads_an_engine,
                     std::chrono::duration<double> duration);
