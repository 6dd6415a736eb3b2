/* Rows of op_cases.c: conditions, loops and custom ops. */

#define CONTROL_CASES(CASE)
