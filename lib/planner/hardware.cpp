#include "lib/planner/hardware.h"

#include <algorithm>
#include <cctype>

#include "hardware_table.h"
#include "lib/base/fields.h"
#include "lib/base/text.h"
#include "lib/planner/units.h"

namespace deepscale::planner {
namespace {

const Json& hardware_table(std::string_view part) {
  static const Json table = Json::parse(kHardwareTable);
  return at_path(table, part);
}

/// In lower case, with dashes for spaces, as a label spells a product.
std::string label_spelling(std::string_view name) {
  std::string text = lower_case(name);
  std::ranges::replace(text, ' ', '-');
  return text;
}

/// What a description need not say of a GPU node.
Hardware typical_gpu_node() {
  return {.device = "GPU",
          .devices_per_node = 8,
          .network_bandwidth = 25e9,
          .network_latency = 40e-6,
          .host_link_bandwidth = 25e9,
          .host_memory = 1024 * kGiB,
          .storage_bandwidth = 0.5e9};
}

Hardware described(const Fields& fields, Hardware hardware) {
  const auto read = [&](const char* key, double unit, double& value) {
    if (!fields.has(key) && value > 0) return;
    const double given = fields.positive(key);
    if (given < 1e-6 || given > 1e9) fields.fail(key, "is far from any machine's. Check its unit");
    value = given * unit;
  };
  read("memoryGiB", kGiB, hardware.memory);
  read("tflops", 1e12, hardware.flops);
  // Without tensor cores a GPU has about a sixteenth of its speed.
  if (hardware.fp32_flops == 0 || (hardware.is_cpu && fields.has("tflops")))
    hardware.fp32_flops = hardware.is_cpu ? hardware.flops : hardware.flops / 16;
  read("fp32Tflops", 1e12, hardware.fp32_flops);
  read("memoryGBps", 1e9, hardware.memory_bandwidth);
  read("linkGBps", 1e9, hardware.link_bandwidth);
  read("networkGBps", 1e9, hardware.network_bandwidth);
  read("networkLatencyMicroseconds", 1e-6, hardware.network_latency);
  read("storageGBps", 1e9, hardware.storage_bandwidth);
  if (hardware.is_cpu) {
    for (const char* key : {"devicesPerNode", "devicesPerDomain", "hostLinkGBps", "hostMemoryGiB"}) {
      if (fields.has(key)) fields.fail(key, "has no effect on a CPU host, which is one device. Remove it");
    }
    hardware.host_memory = hardware.memory;
    return hardware;
  }
  read("hostLinkGBps", 1e9, hardware.host_link_bandwidth);
  read("hostMemoryGiB", kGiB, hardware.host_memory);
  const bool spans_nodes = hardware.devices_per_domain > hardware.devices_per_node;
  const int devices = hardware.devices_per_node =
      static_cast<int>(fields.integer("devicesPerNode", 1, hardware.devices_per_node, 1024));
  hardware.devices_per_domain = static_cast<int>(fields.integer(
      "devicesPerDomain", devices, spans_nodes ? std::max(devices, hardware.devices_per_domain) : devices));
  return hardware;
}

std::optional<Hardware> hardware_of_product(std::string_view product) {
  const std::string words = "-" + label_spelling(product) + "-";
  // A part of a GPU has neither its speed nor its memory.
  if (words.find("-mig-") != std::string::npos) return std::nullopt;
  for (const auto& [name, device] : hardware_table("devices").items()) {
    const std::string wanted = label_spelling(text_at(device, "product"));
    if (!wanted.empty() && words.find("-" + wanted + "-") != std::string::npos) return find_hardware(name);
  }
  return std::nullopt;
}

}  // namespace

Hardware Hardware::for_rank(int slots) const {
  Hardware share = *this;
  if (!is_cpu) return share;
  for (double* amount : {&share.memory, &share.flops, &share.fp32_flops, &share.memory_bandwidth,
                         &share.link_bandwidth, &share.network_bandwidth}) {
    *amount /= slots;
  }
  return share;
}

std::optional<Hardware> find_hardware(std::string_view name) {
  for (const char* part : {"instances", "devices"}) {
    for (const auto& [key, entry] : hardware_table(part).items()) {
      if (label_spelling(key) != label_spelling(name)) continue;
      const std::optional<Hardware> base = find_hardware(text_at(entry, "base"));
      Hardware hardware = described(Fields(entry, key), base.value_or(typical_gpu_node()));
      hardware.name = key;
      if (!base) hardware.device = key;
      return hardware;
    }
  }
  return std::nullopt;
}

std::vector<std::string> hardware_names() {
  std::vector<std::string> names;
  for (const char* part : {"instances", "devices"}) {
    for (const auto& [key, entry] : hardware_table(part).items()) names.push_back(key);
  }
  return names;
}

Hardware parse_hardware(const Json& description, const std::string& name) {
  const Fields fields(description, "");
  fields.allow_only({"base", "kind", "device", "devicesPerNode", "devicesPerDomain", "memoryGiB", "tflops",
                     "fp32Tflops", "memoryGBps", "linkGBps", "networkGBps", "networkLatencyMicroseconds",
                     "hostLinkGBps", "hostMemoryGiB", "storageGBps"});
  Hardware start = typical_gpu_node();
  if (fields.choice("kind", {"gpu", "cpu"}, "gpu") == "cpu") {
    if (fields.has("base")) fields.fail("base", "the table has no CPU hosts. Remove it, or kind");
    start = cpu_host(1, 0);
    start.flops = 0;
  } else if (fields.has("base")) {
    const std::optional<Hardware> base = find_hardware(fields.text("base"));
    if (!base) fields.fail("base", "must be one of " + join(hardware_names(), ", "));
    start = *base;
  }
  Hardware hardware = described(fields, start);
  hardware.name = name;
  hardware.device = fields.text("device", hardware.device);
  return hardware;
}

Hardware cpu_host(double cores, double memory) {
  constexpr double kCoreFlops = 80e9;  // two 8-wide multiply-adds in a cycle at 2.5 GHz
  constexpr double kCoreBandwidth = 10e9;
  constexpr double kLoopbackBandwidth = 1e9;
  return {.name = "CPU host",
          .device = "CPU",
          .is_cpu = true,
          .memory = memory,
          .flops = cores * kCoreFlops,
          .fp32_flops = cores * kCoreFlops,
          .memory_bandwidth = cores * kCoreBandwidth,
          .link_bandwidth = cores * kLoopbackBandwidth,
          .network_bandwidth = 1.25e9,
          .network_latency = 100e-6,
          .host_memory = memory,
          .storage_bandwidth = 0.5e9};
}

std::optional<Hardware> hardware_of(const PackedLabels& labels) {
  const auto label = [&](std::string_view key) { return labels.find(key).value_or(""); };
  const std::string_view product = label("nvidia.com/gpu.product");
  std::optional<Hardware> hardware = find_hardware(label("node.kubernetes.io/instance-type"));
  if (!hardware) hardware = hardware_of_product(product);

  const int memory = parse_number<int>(label("nvidia.com/gpu.memory")).value_or(0);  // in MiB
  if (memory <= 0) return hardware;
  if (!hardware) {  // Its memory decides what fits; only the ranking of layouts rests on the guess.
    hardware = find_hardware("L40S").value();
    hardware->name = hardware->device = product.empty() ? "GPU" : shorten(product, 63);
    hardware->is_speed_guessed = true;
  }
  hardware->memory = memory * 0x1p20;
  return hardware;
}

}  // namespace deepscale::planner
