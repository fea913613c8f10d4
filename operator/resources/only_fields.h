#pragma once

#include <initializer_list>

#include "lib/base/json.h"

namespace deepscale::op {

/// A copy of the object with those of the keys that it has.
inline Json only_fields(const Json& object, std::initializer_list<const char*> keys) {
  Json kept = Json::object();
  for (const char* key : keys) {
    if (const auto field = object.find(key); field != object.end()) kept[key] = *field;
  }
  return kept;
}

}  // namespace deepscale::op
