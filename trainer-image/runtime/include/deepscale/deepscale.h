#pragma once

// All of libdeepscale. docs/library.md is its manual.

#include "core/error.h"
#include "deepscale/checkpoint/checkpointer.h"
#include "deepscale/device/repeatable.h"
#include "deepscale/parallel/collectives.h"
#include "deepscale/training/llm_trainer.h"
