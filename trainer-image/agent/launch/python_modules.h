#pragma once

#include <sys/types.h>

// The modules of trainer-image/agent/python, which give transformers' Trainer a callback in a user's program.

#include "lib/process/child.h"

namespace deepscale::agent {

/// Writes them to a folder in `scratch`.
void install_python_modules(const fs::path& scratch);

/// Names that folder in a rank's variables, and puts it first on PYTHONPATH unless the user has opted out.
void offer_python_modules(Variables& variables, const fs::path& scratch);

/// Whether the callback kept a SIGTERM from that process, because its training was over anyway. Ask only
/// once.
bool has_outlasted_sigterm(pid_t process, const fs::path& scratch);

}  // namespace deepscale::agent
