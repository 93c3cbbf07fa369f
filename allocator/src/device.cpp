#include <pinfeed/device.hpp>

#include <fmt/core.h>

#include <optional>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

#include "platform.hpp"
#include "settings.hpp"

namespace pinfeed {
namespace {

std::optional<Device> parse_gpu_name(std::string_view name) {
  if (name == "cuda") return Device::cuda();
  if (!name.starts_with("cuda:")) return std::nullopt;
  const int index = detail::parse_number<int>(name.substr(5)).value_or(-1);
  if (index < 0) return std::nullopt;
  return Device::cuda(index);
}

Device choose_automatically() {
  const detail::DeviceCount found = detail::count_devices();
  if (found.count == 0) {
    detail::log(LogLevel::info, fmt::format("device auto: using the CPU, since {}", found.problem));
    return Device::cpu();
  }
  detail::log(LogLevel::info,
              found.count == 1
                  ? std::string("device auto: using cuda:0, the only GPU")
                  : fmt::format("device auto: using cuda:0, the first of {} GPUs", found.count));
  return Device::cuda();
}

}  // namespace

Device Device::choose(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "auto") return choose_automatically();
  const std::optional<Device> device = parse_gpu_name(name);
  if (!device) {
    throw Error(fmt::format(R"(unknown device "{}". Use "cpu", "cuda", "cuda:N" or "auto".)",
                            detail::printable(name)));
  }
  detail::require_gpu(*device);
  if (detail::environment_logs_placement()) {
    detail::log(LogLevel::info, fmt::format("device {}: using {}, as asked (GPUs visible: {})",
                                            name, device->name(), cuda_device_count()));
  }
  return *device;
}

int cuda_device_count() noexcept {
  try {
    return detail::count_devices().count;
  } catch (const std::exception&) {
    return 0;
  }
}

}  // namespace pinfeed
