#pragma once

#include <span>

namespace deepscale::jobs {

struct Asset {
  const char* path;
  const char* type;
  const char* text;
};

/// The files of the page, which are part of the program.
std::span<const Asset> assets();

}  // namespace deepscale::jobs
