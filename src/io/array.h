/* What formats share that store one array: a header, then packed elements to the end. */
#ifndef CM_IO_ARRAY_H
#define CM_IO_ARRAY_H

#include "base/file.h"
#include "tensor/tensor.h"

#define CM_HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

/* What a header says. Sizes are not negative, and not yet checked in any other way. */
typedef struct cm_array_header {
    cm_type type;
    bool big_endian;
    bool column_major; /* the first axis varies fastest */
} cm_array_header;

/* Of the elements. It fails if no file could hold them. */
cm_status cm_array_size(const char *path, const cm_type *type, size_t *bytes);

/* A dense host tensor. `elements` must be exactly as long as the header says. */
cm_tensor *cm_array_decode(const char *path, const cm_array_header *header, cm_bytes elements);

/* Errors for a file that ends inside its header, and for one with more than CM_MAX_RANK axes. */
cm_status cm_refuse_cut_header(const char *path);
cm_status cm_refuse_rank(const char *path);

#endif
