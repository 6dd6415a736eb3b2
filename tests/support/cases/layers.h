/* Rows of op_cases.c: what layers and losses are made of. */

#define LAYERS_CASES(CASE)
