/* Tells what tools make from what people write. */
#pragma once

#include "workspace/store/manifest.h"

/* Whether the last part of the path is a name for build output. */
bool output_has_name(const char *path);
/* Whether the folder has a .gitignore that takes in all of it, with no exception. */
bool folder_ignores_itself(int root_fd, const char *folder);
/* Whether the path is, or lies in, a new folder of the copy that a tool has made and has had git
 * ignore, as pytest, mypy, Meson and venv do. No other rule of the sandbox's counts. */
bool output_ignores_itself(const struct manifest *manifest, const char *path);
