#pragma once

#include <string>

#include "formats/files/file.h"

namespace deepscale {

/// XXH3 (64 bits) in hexadecimal, as `xxhsum -H3` prints it. It finds damage; it is no defence.
std::string checksum(Bytes bytes);

/// A checksum of the size and of evenly spread samples, which tells files apart without reading them whole.
/// Up to a mebibyte it covers every byte.
std::string fingerprint(Bytes bytes);

}  // namespace deepscale
