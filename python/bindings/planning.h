#pragma once

#include <pybind11/pybind11.h>

namespace deepscale::python {

/// Adds what allocates nothing and meets no other rank: the options, the built-in models and their
/// arithmetic.
void bind_planning(pybind11::module_& module);

}  // namespace deepscale::python
