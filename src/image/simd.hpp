// Included first by each file that Highway compiles once for every instruction set, to choose among them at
// run time. All sets give the same pixels.

#pragma once

// Vectors of no fixed size cannot be held in arrays, and the other two add nothing that these files use.
#define HWY_DISABLED_TARGETS \
  (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSE4 | HWY_AVX3_DL)
