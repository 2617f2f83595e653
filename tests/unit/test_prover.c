/* prover. */
#include "unit.h"
