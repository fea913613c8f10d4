#pragma once

#include <pybind11/pybind11.h>

namespace deepscale::python {

/// Adds the world, the mesh and the trainers. Whatever may wait for another rank releases the GIL.
void bind_training(pybind11::module_& module);

}  // namespace deepscale::python
