// deepscale._C. python/deepscale/_C.pyi has its types.

#include "lib/s3/sdk_store.h"
#include "lib/storage/objects.h"
#include "python/bindings/errors.h"
#include "python/bindings/planning.h"
#include "python/bindings/training.h"

PYBIND11_MODULE(_C, module) {  // NOLINT: the macro's names are Python's
  deepscale::use_object_store(deepscale::connect_to_s3);
  deepscale::python::bind_errors(module);
  deepscale::python::bind_planning(module);
  deepscale::python::bind_training(module);
}
