#pragma once

// What a rank of the built-in trainer and the agent that started it agree on.

#include <cstdint>

namespace deepscale {

/// The descriptor on which a rank may write events, one JSON object a line:
/// {"progress": Progress}, {"working": "what it does between steps"} and {"error": "why it is about to
/// exit"}.
inline constexpr const char* kEventsVariable = "DEEPSCALE_EVENTS_FD";
/// `spec.train` as JSON.
inline constexpr const char* kTrainVariable = "DEEPSCALE_TRAIN";
/// `spec.parallelism` as JSON.
inline constexpr const char* kParallelismVariable = "DEEPSCALE_PARALLELISM";
/// The same for every attempt of one job, and for no other job.
inline constexpr const char* kRunVariable = "DEEPSCALE_RUN_ID";
/// For a person. No two jobs have it at a time, and one that is applied again keeps it.
inline constexpr const char* kJobVariable = "DEEPSCALE_JOB";
/// What a rank must prove that it holds to join the others.
inline constexpr const char* kRendezvousKeyVariable = "DEEPSCALE_RENDEZVOUS_KEY";
/// WORLD_SIZE as it is when the job has all its nodes.
inline constexpr const char* kFullWorldVariable = "DEEPSCALE_FULL_WORLD_SIZE";
inline constexpr const char* kOutputVariable = "DEEPSCALE_OUTPUT_DIR";
/// "cpu" or "cuda", to insist on one.
inline constexpr const char* kDeviceVariable = "DEEPSCALE_DEVICE";

/// Another rank went away, so this one is not to blame (EX_TEMPFAIL).
inline constexpr int kExitPeerLost = 75;
/// A retry cannot mend it (EX_CONFIG).
inline constexpr int kExitFatal = 78;
/// It saved and stopped, because some rank got SIGTERM.
inline constexpr int kExitStopped = 143;

struct Progress {
  int64_t step = 0;  ///< 0 until this attempt has made one.
  int64_t steps = 0;
  int64_t resumed_step = 0;
  int64_t checkpoint_step = 0;
  double loss = 0;
  double tokens_per_second = 0;
  double step_seconds = 0;  ///< The time that went into this attempt's steps.
  double save_seconds = 0;  ///< The longest that a step and a save took together.
  int slow_node = -1;       ///< The node rank of a straggler.

  bool operator==(const Progress&) const = default;
};

}  // namespace deepscale
