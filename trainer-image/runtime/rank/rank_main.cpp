#include "trainer-image/runtime/rank/rank_main.h"

#include <csignal>
#include <iostream>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/hjson.h"
#include "lib/deepspeed/training.h"
#include "lib/job/work.h"
#include "lib/storage/json_file.h"
#include "trainer-image/runtime/rank/converted_model.h"
#include "trainer-image/runtime/rank/preparation.h"
#include "trainer-image/runtime/rank/training_run.h"

namespace deepscale {
namespace {

constexpr const char* kOutOfHostMemory =
    "out of host memory. Lower train.microBatchSize, train.globalBatchSize or train.data.sequenceLength";

volatile std::sig_atomic_t got_sigterm = 0;

TrainSpec settings_of(const Json& train, const RankEnvironment& place) {
  const Layout layout = parse_layout(parse_json(variable(kParallelismVariable, "null"), kParallelismVariable),
                                     place.world_size);
  const std::string path = variable(kDeepSpeedConfigVariable);
  if (path.empty()) return parse_train_spec(train, layout);
  const Json full_ranks = parse_json(variable(kFullWorldVariable, "0"), kFullWorldVariable);
  const deepspeed::Training training = deepspeed::training_from(
      train, deepspeed::parse_config(read_file(path, deepspeed::kLargestConfig), path), layout,
      integer_at(full_ranks, ""));
  for (const std::string& warning : training.warnings) {
    if (place.rank == 0) std::cout << "warning: " << warning << '\n' << std::flush;
  }
  return training.spec;
}

/// All that holds connections to other ranks.
struct Connected {
  std::shared_ptr<World> world;
  std::optional<Preparation> preparation;
  std::optional<TrainingRun> run;
};

int train(const Events& events, Connected& connected) {
  auto& [world, preparation, run] = connected;
  const std::string train_json = variable(kTrainVariable);
  const std::string output = variable(kOutputVariable);
  if (train_json.empty() || output.empty()) {
    throw InputError(formatted("deepscale-trainer needs the variables {} and {}. Start it with deepscale run",
                               kTrainVariable, kOutputVariable));
  }
  const RankEnvironment place = RankEnvironment::from_variables();
  const OutputFolder folder(output);
  TrainSpec spec = settings_of(parse_json(train_json, kTrainVariable), place);
  if (needs_preparation(spec, folder)) {
    world = World::join(place);
    spec = preparation.emplace(world->form_host_group(), place, folder, events).prepare(spec);
  }
  run.emplace(spec, place, folder, events);
  if (!world) world = World::join(place);
  run->start(world);
  if (place.rank == 0) {
    const Claimant claimant{place.run, place.attempt};
    remove_unused_tokens(spec, folder, claimant);
    remove_unused_models(text_at(spec.model, ""), folder, claimant);
  }
  // Until here there is nothing to save, and SIGTERM simply ends the process.
  std::signal(SIGTERM, [](int) { got_sigterm = 1; });
  return run->train([] { return got_sigterm != 0; }) ? 0 : kExitStopped;
}

int train_or_explain(const Events& events, Connected& connected) {
  const auto fail = [&](int code, const std::string& message) {
    std::cerr << "error: " + message + "\n";
    events.error(message);
    return code;
  };
  try {
    return train(events, connected);
  } catch (const InputError& error) {
    return fail(kExitFatal, error.what());
  } catch (const PeerLost& error) {
    return fail(kExitPeerLost, error.what());
  } catch (const Miscomputed& error) {
    return fail(error.exit_code, error.what());
  } catch (const LinkBroken& error) {
    return fail(kExitPeerLost, formatted("the agent keeps no more copies: {}", error.what()));
  } catch (const Superseded& error) {
    return fail(kExitPeerLost, error.what());
  } catch (const fs::filesystem_error& error) {
    return fail(is_permanent(error) ? kExitFatal : 1, describe(error));
  } catch (const c10::OutOfMemoryError& error) {
    return fail(kExitFatal,
                formatted("out of memory. Lower train.microBatchSize or train.data.sequenceLength. {}",
                          error.what_without_backtrace()));
  } catch (const std::bad_alloc&) {
    return fail(kExitFatal, kOutOfHostMemory);
  } catch (const c10::Error& error) {
    if (error.msg().find("can't allocate memory") != std::string::npos)
      return fail(kExitFatal, kOutOfHostMemory);
    return fail(1, error.what_without_backtrace());
  } catch (const std::exception& error) {
    return fail(1, error.what());
  }
}

}  // namespace

void rank_main() {
  std::signal(SIGPIPE, SIG_IGN);
  // The run is never destroyed. Its connections close only as the process ends, so that the agent hears of
  // this rank's error before the others fail, and no destructor waits for a peer that is gone.
  const auto events = std::make_shared<const Events>();
  wait_for_stores(events);
  Connected connected;
  const int code = train_or_explain(*events, connected);
  if (connected.run && (code == 0 || code == kExitFatal))
    connected.run->release_folder();  // no attempt follows
  std::cout.flush();
  std::_Exit(code);
}

}  // namespace deepscale
