/* Rows of op_cases.c: sorting, scanning, indexing and the wider maths. */

#define TENSORS_CASES(CASE)
