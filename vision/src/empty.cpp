// Removed with this library's first source file.
