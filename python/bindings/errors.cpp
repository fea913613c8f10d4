#include "python/bindings/errors.h"

#include <torch/csrc/Exceptions.h>

#include "lib/base/error.h"
#include "lib/formats/output/generation.h"
#include "lib/formats/output/manifest.h"
#include "lib/memory_copy/memory_store.h"
#include "lib/recovery/rank_protocol.h"
#include "trainer-image/runtime/comm/agreement.h"

namespace deepscale::python {
namespace {

py::object error_class(const char* name) { return py::module_::import("deepscale.errors").attr(name); }

struct Raised {
  std::shared_ptr<py::error_already_set> error;  // whose destructor takes the GIL
};

/// It is a `Kind` for the other ranks, and the original exception for this one.
template <typename Kind>
struct RaisedAs : Kind, Raised {
  RaisedAs(const std::string& text, Raised raised) : Kind(text), Raised(std::move(raised)) {}
};

/// Takes the exception that is set on this thread, which holds the GIL.
std::exception_ptr take_raised() {
  const Raised raised{std::make_shared<py::error_already_set>()};
  const std::string text = py::repr(raised.error->value());
  if (raised.error->matches(error_class("UsageError")))
    return std::make_exception_ptr(RaisedAs<InputError>(py::str(raised.error->value()), raised));
  return std::make_exception_ptr(RaisedAs<std::runtime_error>(text, raised));
}

void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param): pybind11's type
  const auto raise = [](const char* name, const std::string& text) {
    py::set_error(error_class(name), py::bytes(text).attr("decode")("utf-8", "replace"));
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Raised& raised) {
    py::set_error(raised.error->type(), raised.error->value());
  } catch (const InputError& error) {
    raise("UsageError", error.what());
  } catch (const DamagedCheckpoint& error) {
    raise("UsageError", error.what());
  } catch (const RankFailed& error) {
    raise("RankFailed", error.what());
  } catch (const PeerLost& error) {
    raise("PeerLost", std::string("another rank has gone: ") + error.what());
  } catch (const Superseded& error) {
    raise("PeerLost", error.what());
  } catch (const LinkBroken& error) {
    raise("PeerLost", std::string("the agent keeps no more copies: ") + error.what());
  } catch (const fs::filesystem_error& error) {
    raise(is_permanent(error) ? "UsageError" : "Error", describe(error));
  } catch (const c10::Error&) {
    torch::translate_exception_to_python(thrown);
  }
}

}  // namespace

void bind_errors(py::module_& module) {
  py::register_local_exception_translator(translate);
  module.attr("EXIT_PEER_LOST") = kExitPeerLost;
  module.attr("EXIT_FATAL") = kExitFatal;
  module.attr("EXIT_STOPPED") = kExitStopped;
}

std::shared_ptr<Interruption> interruption_by_signals() {
  return std::make_shared<Interruption>([] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) std::rethrow_exception(take_raised());
  });
}

void keeping_python_errors(Interruption* interruption, const std::function<void()>& work) {
  const auto throw_kept = [&](auto& error) {
    const py::gil_scoped_acquire gil;
    if (PyErr_Occurred() == nullptr) error.restore();  // autograd has done that
    const bool ends_process = PyErr_ExceptionMatches(PyExc_Exception) == 0;
    const std::exception_ptr kept = take_raised();
    if (ends_process && interruption != nullptr) interruption->give_up(kept);
    std::rethrow_exception(kept);
  };
  try {
    work();
  } catch (py::error_already_set& error) {
    throw_kept(error);
  } catch (python_error& error) {
    throw_kept(error);
  }
}

std::exception_ptr failure_from(const py::object& exception) {
  if (exception.is_none()) return nullptr;
  py::set_error(py::type::of(exception), exception);
  return take_raised();
}

}  // namespace deepscale::python
