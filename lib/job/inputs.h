#pragma once

// A job's typed inputs, and the placeholders that put them and other values into its command and config.

#include <map>
#include <string>
#include <string_view>

#include "lib/base/fields.h"

namespace deepscale {

struct Input {
  Json value;
  bool is_path = false;
};

using Inputs = std::map<std::string, Input>;

/// Reads `inputs` of a job's spec. Throws InputError for a value that is missing or not of its type.
Inputs parse_inputs(const Fields& spec);

/// What `text`, from a command line, means for an input of that type. Text that is no value of the type
/// stays text, which `parse_inputs` then refuses.
Json input_from_text(std::string_view type, const std::string& text);

/// The value of each placeholder, by a name such as "inputs.lr" or "outputDir".
using Placeholders = std::map<std::string, Json>;

/// Replaces each {NAME}. Values are not searched again. {{NAME}} stands for the text {NAME}; a shell's
/// ${NAME} and braces around anything but a name stay as they are. Throws InputError, naming `place`, for
/// an unknown name.
std::string fill_text(std::string_view text, const Placeholders& values, std::string_view place);

/// Fills every text in `value`. One that is a placeholder and nothing else takes that value's type.
Json fill_json(Json value, const Placeholders& values, const std::string& place);

}  // namespace deepscale
