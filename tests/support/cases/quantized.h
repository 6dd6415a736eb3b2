/* Rows of op_cases.c: Q8 weights. */

#define QUANTIZED_CASES(CASE)
