#pragma once

// What a rank of the built-in trainer or of the Python package and the agent that started it agree on.

#include <cstdint>
#include <string>

namespace deepscale {

/// The descriptor on which a rank may write events, one JSON object a line:
/// {"progress": Progress}, {"working": "what it does between steps"} and {"error": "why it is about to
/// exit"}.
inline constexpr const char* kEventsVariable = "DEEPSCALE_EVENTS_FD";
/// The socket on which a rank reaches the copies in its agent's memory: see lib/memory_copy/memory_store.h.
inline constexpr const char* kCopiesVariable = "DEEPSCALE_COPIES_FD";
/// The bytes of memory that the pod may use.
inline constexpr const char* kMemoryVariable = "DEEPSCALE_MEMORY";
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
/// The place in a bucket, where a user's program has a local folder that stands for it.
inline constexpr const char* kOutputUrlVariable = "DEEPSCALE_OUTPUT_URL";
/// "cpu" or "cuda", to insist on one.
inline constexpr const char* kDeviceVariable = "DEEPSCALE_DEVICE";

/// Another rank went away, so this one is not to blame (EX_TEMPFAIL).
inline constexpr int kExitPeerLost = 75;
/// A step keeps giving other results, and the difference starts on this rank's node.
inline constexpr int kExitMiscomputed = 76;
/// The same, but no one node stands out.
inline constexpr int kExitUnrepeatable = 77;
/// A retry cannot mend it (EX_CONFIG).
inline constexpr int kExitFatal = 78;
/// It saved and stopped, because some rank got SIGTERM.
inline constexpr int kExitStopped = 143;

/// How an attempt's first line in metrics.jsonl follows on the line before it. Times are Unix seconds, and 0
/// stands for what is not known.
struct Resumption {
  std::string source;  ///< Where the state came from: "memory", "checkpoint" or "start". Empty if unknown.
  int64_t last_step = 0;
  double last_time = 0;
  double first_time = 0;

  bool operator==(const Resumption&) const = default;
};

/// The state of the copy in the agents' memory.
struct MemoryCopyReport {
  bool is_on = false;
  bool is_whole = false;       ///< This attempt has made one, so nothing depends on earlier attempts' pods.
  bool is_replicated = false;  ///< It is recent, and would outlast any one node.
  std::string reason;          ///< Why it is on or off. Empty if the program has none.

  bool operator==(const MemoryCopyReport&) const = default;
};

/// The latest step that gave a wrong result, and a good one when it was run again.
struct WrongResult {
  int64_t step = 0;  ///< 0 if there has been none.
  int node = -1;     ///< The node rank where the difference started, if one stood out.
  int count = 0;     ///< Of that node's in this attempt.

  bool operator==(const WrongResult&) const = default;
};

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
  Resumption resumption;
  MemoryCopyReport copy;
  WrongResult wrong;

  bool operator==(const Progress&) const = default;
};

}  // namespace deepscale
