#pragma once

#include <string>
#include <string_view>

// macOS writes "é" as "e" and a combining accent, and other systems as one character.

namespace pinfeed::sources {

/// Unicode's form NFC. Text that is not UTF-8 stays as it is.
std::string with_joined_accents(std::string_view text);
/// Also without letter case and wide forms: "Ｏｗｌ" is "owl".
std::string with_folded_case(std::string_view text);

/// `name`, or its other form if only that is a file below `root`.
std::string spelling_below(std::string_view root, std::string name);

/// Joins only the accents of European Latin letters. Classes are numbered in the order of their
/// names, so joining more would give some lists other labels than a model was trained with.
std::string class_spelling(std::string_view label);

}  // namespace pinfeed::sources
