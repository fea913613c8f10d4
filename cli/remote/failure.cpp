#include "cli/remote/interrupt.h"
#include "cli/remote/terminal.h"
#include "cli/remote/verbs.h"
#include "lib/kube/api_error.h"

namespace deepscale::jobs {
namespace {

std::string explained(const kube::ApiError& error) {
  std::string cause = error.what();
  if (error.code() == 0) return "cannot reach the cluster: " + cause;
  if (error.code() == 401)
    return "the cluster does not accept your credentials (" + cause +
           "). Log in again, or choose another --context";
  if (error.code() == 404 && !error.not_found())
    return "this cluster knows no DeepScaleJobs. Install the chart, or choose another --context";
  return cause;
}

}  // namespace

int reporting_failure(const std::function<int()>& verb) {
  try {
    return verb();
  } catch (const Interrupted&) {
    return kExitInterrupted;
  } catch (const kube::ApiError& error) {
    note(explained(error));
  } catch (const fs::filesystem_error& error) {
    note(describe(error));
  } catch (const std::exception& error) {
    note(error.what());
  }
  return 1;
}

}  // namespace deepscale::jobs
