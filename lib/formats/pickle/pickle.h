#pragma once

#include <deque>
#include <string>
#include <vector>

#include "lib/storage/byte_reader.h"

namespace deepscale {

/// A Python value as a pickle describes it. Values may share parts and form cycles.
struct Pickled {
  enum class Kind : uint8_t {
    kNone,
    kFlag,
    kInteger,
    kFloat,
    kText,
    kBytes,
    kList,        ///< Also a tuple or a set.
    kDict,        ///< `items` are keys and values in turn.
    kName,        ///< Of a class or function: `items` are the module and the name.
    kCall,        ///< What `callee(*arguments)` would return, given `items` and then `state`.
    kPersistent,  ///< Something stored outside the pickle, which `arguments` identifies.
  };

  Kind kind = Kind::kNone;
  bool has_keys = false;  ///< Whether `items` are a dict's.
  int64_t integer = 0;
  double number = 0;
  std::string_view text;  ///< Into the pickle's bytes.
  std::vector<const Pickled*> items;
  const Pickled* callee = nullptr;
  const Pickled* arguments = nullptr;
  const Pickled* state = nullptr;

  /// A None if there is no such item, so that no shape of a value can throw.
  const Pickled& operator[](size_t index) const;
  /// "module.name" of a name, or of what a call calls; else empty.
  std::string name() const;
};

/// One pickle of protocol 2 to 5. Nothing that it names is imported or called: a call is only recorded.
class Pickle {
 public:
  /// Reads up to the pickle's end. The bytes must outlive it. Throws InputError, without the file's name,
  /// also for a pickle of more than 3 million values.
  explicit Pickle(ByteReader& reader);
  Pickle(Pickle&&) noexcept = default;

  const Pickled& root() const { return *root_; }
  const std::deque<Pickled>& values() const { return values_; }

 private:
  std::deque<Pickled> values_;
  const Pickled* root_;
};

}  // namespace deepscale
