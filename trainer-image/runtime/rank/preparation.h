#pragma once

#include "lib/formats/model/local_copies.h"
#include "lib/formats/model/model_source.h"
#include "lib/formats/output/generation.h"
#include "lib/training/host_group.h"
#include "lib/training/train_spec.h"
#include "trainer-image/runtime/device/environment.h"
#include "trainer-image/runtime/rank/events.h"

namespace deepscale {

/// Whether the ranks must meet before they can open the model and the data. The same on every rank.
bool needs_preparation(const TrainSpec& spec, const OutputFolder& folder);

/// Downloads the model and tokenizes the data, unless an earlier attempt has. Whatever it writes takes its
/// name only when it is whole, and is the same whoever writes it. So it needs no claim on the output folder.
class Preparation {
 public:
  /// The events must outlive it.
  Preparation(HostGroup everyone, RankEnvironment place, OutputFolder folder, const Events& events);

  /// All ranks call it together. Returns the spec with a folder for a model on the hub, and with token
  /// files for records. Throws InputError on some rank, and PeerLost on the others.
  TrainSpec prepare(TrainSpec spec) const;

 private:
  /// Rank 0's part: `{"model": ..., "paths": [...], "draft": FOLDER, "shares": N}`. The last two are there if
  /// there is something to tokenize.
  Json survey(TrainSpec spec) const;
  std::string download(const TrainSpec& spec) const;
  bool takes_text_as_bytes(const DataSpec& data, const ModelSource& model) const;
  void tokenize(const Json& plan) const;
  /// Where a bucket is involved, rank 0 does all of a survey's work on its own node, once for each state of
  /// the inputs. Returns the tokens of each path.
  std::vector<std::string> tokenize_alone(Json request) const;
  Json ask(const Json& request, const LocalCopies* copies = nullptr) const;

  HostGroup everyone_;
  RankEnvironment place_;
  OutputFolder folder_;
  OnProgress on_progress_;
};

/// Removes the tokens of other data than this prepared spec's, and what lost attempts have left. For rank 0,
/// once it has claimed the folder.
void remove_unused_tokens(const TrainSpec& spec, const OutputFolder& folder, const Claimant& claimant);

}  // namespace deepscale
