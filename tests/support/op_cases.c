#include "support/op_cases.h"

const op_case op_cases[1];
const int op_case_count = 0;
