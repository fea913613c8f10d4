#pragma once

#include "lib/volume/files.h"
#include "lib/volume/history.h"
#include "lib/volume/message.h"
#include "lib/volume/probe.h"

namespace deepscale::volume {

/// This machine's files. It answers these verbs, each about the path `root`:
///
/// - `curves` (History), `logs` (read_logs) and `checkpoints` (list_checkpoints), about an output folder.
///   They are worked out here, so that a million steps need not travel
/// - `list`, `look`, `checksum`, `read`, `stage`, `write`, `seal` and `publish`, the steps of copy_tree
/// - those of Probe
/// - `hello`, which touches no file
class LocalVolume : public Volume {
 public:
  Message call(const Message& request) override;

 private:
  Message answer(const Message& request);
  Message answer_for_stage(const std::string& verb, const Message& request);

  History history_;
  Probe probe_;
  std::optional<Stage> stage_;
};

/// Answers the requests on `input` until that is closed or has long been silent. A refusal has the head
/// `error`. While an answer takes its time, a message with the head `busy` is sent each second.
void serve(int input, int output);

/// The other end of `serve`.
Message call_over(int socket, const Message& request, std::chrono::milliseconds patience);

}  // namespace deepscale::volume
