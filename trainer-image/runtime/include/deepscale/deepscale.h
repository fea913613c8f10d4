#pragma once

// All of libdeepscale. docs/library.md is its manual.

#include "lib/base/error.h"
#include "trainer-image/runtime/checkpoint/checkpointer.h"
#include "trainer-image/runtime/comm/collectives.h"
#include "trainer-image/runtime/device/repeatable.h"
#include "trainer-image/runtime/train/llm_trainer.h"
