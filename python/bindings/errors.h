#pragma once

// How errors cross between C++ and Python, in both directions.

#include <pybind11/pybind11.h>

#include <functional>

#include "trainer-image/runtime/comm/interruption.h"

namespace deepscale::python {

namespace py = pybind11;

/// Adds the exception classes, and has C++ errors arrive as them.
void bind_errors(py::module_& module);

/// Ends a wait when a signal's handler raises, as Python's own does at Ctrl-C.
std::shared_ptr<Interruption> interruption_by_signals();

/// Calls `work` without the GIL. A Python exception leaves it as a C++ one that may be kept, read and thrown
/// again on any thread. One that asks the process to end also makes `interruption` give up, if there is one.
void keeping_python_errors(Interruption* interruption, const std::function<void()>& work);

/// For an exception that Python has caught, or null for None.
std::exception_ptr failure_from(const py::object& exception);

}  // namespace deepscale::python
