#pragma once

#include <string>

namespace deepscale::cli {

/// The path of another of DeepScale's programs: beside this one, else on the PATH. Throws InputError.
std::string find_program(const std::string& name);

}  // namespace deepscale::cli
