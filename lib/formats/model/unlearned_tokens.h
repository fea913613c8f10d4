#pragma once

#include "lib/formats/model/model_source.h"
#include "lib/model/model_use.h"

namespace deepscale {

/// One of the data's added tokens that has a row in the model but no meaning, so that adapters alone could
/// not teach it. Such a row is all but zero, or has only ever moved together with its unused neighbours.
std::optional<std::string> unlearned_token(const ModelSource& model, const ModelUse& data);

}  // namespace deepscale
