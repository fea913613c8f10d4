#pragma once

#include <functional>

namespace deepscale::cli {

/// What the command line asks for, ready to run. It returns the exit code.
///
/// CLI11 compiles slowly, so each folder declares its verbs' flags in a `commands.h` that only main.cpp
/// includes. The verb that is parsed sets the command.
using Command = std::function<int()>;

}  // namespace deepscale::cli
