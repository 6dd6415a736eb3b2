/* Showing a tensor to a person. */
#ifndef CAMEO_PRINT_H
#define CAMEO_PRINT_H

#include <cameo/tensor.h>

#include <stdio.h>

typedef struct cm_print_options {
    size_t struct_size;
    int precision; /* digits after the point, up to 17: 4 */
    int width;     /* at which rows wrap: 80 */
    bool full;     /* else past 1,000 elements, an axis shows only its first and last three */
    char end_;
} cm_print_options;

/* Writes the type and the elements, the same in any locale. cm_print(stdout, x) gives:
 *
 *     F32 [2, 3]
 *     [[ 1.0000, -2.5000,  3.0000],
 *      [ 0.1250,     nan, 10.0000]]
 *
 * A tuple or a container shows each item. A value that is being traced has no elements, and shows
 * only its type, so a print may be left in a function that is compiled or exported. */
#define cm_print(...) CM_PRINT_(__VA_ARGS__, CM_SIZED_(cm_print_options))
#define CM_PRINT_(stream, x, ...) \
    cm_print_with(stream, x, CM_OPTIONS_(cm_print_options, __VA_ARGS__))
CM_API cm_status cm_print_with(FILE *stream, cm_tensor *x, const cm_print_options *options);

#endif
