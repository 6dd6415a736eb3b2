/* Printing goes over the elements that are shown three times: to choose a notation for all of them,
 * to find the widest, and to write. */
#include "base/options.h"
#include "tensor/values.h"
#include "trace/apply.h"
#include "trace/provider.h"
#include "trace/trace.h"

#include <cameo/print.h>

#include <errno.h>
#include <inttypes.h>
#include <math.h>

enum { DEFAULT_PRECISION = 4, MOST_PRECISION = 17, DEFAULT_WIDTH = 80 };
enum { MOST_SHOWN = 1000, EDGE_ITEMS = 3 };

enum notation { WHOLE, FIXED, SCIENTIFIC };

struct printer {
    FILE *stream;
    const cm_tensor *x;
    int precision, line_width, cell_width;
    bool elides;
    enum notation notation;
    double least, most; /* of the sizes of the finite numbers, zero apart */
    bool has_fraction;
};

/* ---- One element ---- */

/* printf's decimal point is the locale's, and may be several bytes. */
static void append_number(cm_text *text, double value, enum notation notation, int precision) {
    char digits[64];
    if (notation == SCIENTIFIC)
        snprintf(digits, sizeof digits, "%.*e", precision, value);
    else
        snprintf(digits, sizeof digits, "%.*f", notation == WHOLE ? 0 : precision, value);
    size_t whole = strspn(digits, "-0123456789");
    const char *fraction = digits + whole + strcspn(digits + whole, "0123456789");
    cm_append(text, "%.*s.%s", (int)whole, digits, fraction);
}

static cm_text cell_text(const struct printer *printer, const void *element) {
    cm_dtype dtype = printer->x->type.dtype;
    double value = cm_element_load(dtype, element);
    cm_text text = {0};
    if (dtype == CM_STRING)
        cm_append(&text, "\"%s\"", cm_printable_text(*(const char *const *)element).chars);
    else if (dtype == CM_BOOL)
        cm_append(&text, "%s", value != 0 ? "true" : "false");
    else if (dtype == CM_U64)
        cm_append(&text, "%" PRIu64, *(const uint64_t *)element);
    else if (!cm_dtype_is_float(dtype))
        cm_append(&text, "%" PRId64, dtype == CM_I64 ? *(const int64_t *)element : (int64_t)value);
    else if (!isfinite(value))
        cm_append(&text, "%s", isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
    else
        append_number(&text, value, printer->notation, printer->precision);
    return text;
}

/* ---- Walking. A place counts elements from the start of the storage. ---- */

static const void *element_at(const struct printer *printer, int64_t place) {
    return (const char *)printer->x->storage->memory +
           place * (int64_t)cm_dtype_size(printer->x->type.dtype);
}

static int64_t next_shown(const struct printer *printer, int axis, int64_t index) {
    int64_t tail = printer->x->layout.sizes[axis] - EDGE_ITEMS;
    return printer->elides && index + 1 == EDGE_ITEMS ? CM_MAX(tail, index + 1) : index + 1;
}

static void visit(struct printer *printer, int axis, int64_t place,
                  void (*note)(struct printer *printer, const void *element)) {
    const cm_layout *layout = &printer->x->layout;
    if (axis == layout->rank) note(printer, element_at(printer, place));
    for (int64_t i = 0; axis < layout->rank && i < layout->sizes[axis];
         i = next_shown(printer, axis, i))
        visit(printer, axis + 1, place + i * layout->strides[axis], note);
}

static void note_size(struct printer *printer, const void *element) {
    double size = fabs(cm_element_load(printer->x->type.dtype, element));
    if (!isfinite(size) || size == 0) return;
    printer->least = fmin(printer->least, size);
    printer->most = fmax(printer->most, size);
    printer->has_fraction |= size != floor(size);
}

static void note_width(struct printer *printer, const void *element) {
    int width = (int)cell_text(printer, element).length;
    printer->cell_width = CM_MAX(printer->cell_width, width);
}

/* Fixed notation, unless it would be very wide, or hide a small number. */
static enum notation choose_notation(const struct printer *printer) {
    if (printer->most >= 1e8) return SCIENTIFIC;
    if (!printer->has_fraction) return WHOLE;
    return printer->least < pow(10, -printer->precision) ? SCIENTIFIC : FIXED;
}

/* ---- Writing ---- */

/* What comes before an item of `axis`, of `width`, other than the first. Returns the new column. */
static int separate(const struct printer *printer, int axis, int column, int width) {
    int rank = printer->x->layout.rank;
    if (axis == rank - 1 && column + 2 + width + rank <= printer->line_width) {
        fputs(", ", printer->stream);
        return column + 2 + width;
    }
    fprintf(printer->stream, ",%s%*s", axis < rank - 2 ? "\n\n" : "\n", axis + 1, "");
    return axis + 1 + width;
}

static void write_block(const struct printer *printer, int axis, int64_t place) {
    const cm_layout *layout = &printer->x->layout;
    if (axis == layout->rank) {
        fprintf(printer->stream, "%*s", printer->cell_width,
                cell_text(printer, element_at(printer, place)).chars);
        return;
    }
    int column = axis + 1 + printer->cell_width;
    fputc('[', printer->stream);
    for (int64_t i = 0, last = -1; i < layout->sizes[axis];
         last = i, i = next_shown(printer, axis, i)) {
        if (i > last + 1) {
            column = separate(printer, axis, column, 3);
            fputs("...", printer->stream);
        }
        if (i) column = separate(printer, axis, column, printer->cell_width);
        write_block(printer, axis + 1, place + i * layout->strides[axis]);
    }
    fputc(']', printer->stream);
}

static cm_status print_tensor(FILE *stream, cm_tensor *x, const cm_print_options *options) {
    if (x->trace || (x->slot && cm_tracing())) {
        fprintf(stream, "%s, traced\n", cm_printable_text(cm_type_text(&x->type).chars).chars);
        return CM_OK;
    }
    cm_device *device = cm_device_of(x);
    x = x->storage ? cm_transfer(x, cm_cpu()) : cm_on_host(x, "cm_print");
    CM_TRY(cm_status_of(x));
    fputs(cm_type_text(&x->type).chars, stream);
    if (device != cm_cpu()) fprintf(stream, " on %s", cm_device_name(device));
    int64_t count = cm_layout_count(&x->layout);
    fputs(count ? "\n" : "\n[]\n", stream);
    if (!count) return CM_OK;

    struct printer printer = {
        .stream = stream,
        .x = x,
        .precision = options->precision ? options->precision : DEFAULT_PRECISION,
        .line_width = options->width ? options->width : DEFAULT_WIDTH,
        .elides = !options->full && count > MOST_SHOWN,
        .least = INFINITY,
    };
    visit(&printer, 0, x->layout.offset, note_size);
    printer.notation = choose_notation(&printer);
    visit(&printer, 0, x->layout.offset, note_width);
    write_block(&printer, 0, x->layout.offset);
    fputc('\n', stream);
    return CM_OK;
}

/* A container's items follow its type. */
static void print_value(FILE *stream, cm_tensor *value, const cm_print_options *options) {
    const cm_holder *holder = cm_holder_of(value);
    if (!holder) {
        print_tensor(stream, value, options);
        return;
    }
    fprintf(stream, "%s\n", cm_value_text(value).chars);
    for (size_t i = 0; i < holder->count && !cm_scope_status(); i++) {
        if (holder->kind == CM_VALUE_MAP) fputs(i ? "values: " : "keys: ", stream);
        if (holder->kind == CM_VALUE_SEQUENCE) fprintf(stream, "[%zu]: ", i);
        print_value(stream, holder->items[i], options);
    }
}

cm_status cm_print_with(FILE *stream, cm_tensor *x, const cm_print_options *options) {
    CM_TRY_OPTIONS(cm_print_options, style, options);
    if (!cm_is_tuple(x)) CM_TRY(cm_check_value(x, "cm_print"));
    if (!stream) return cm_raise(CM_ERROR_ARGUMENT, "cm_print: the stream is NULL");
    if (style.precision < 0 || style.precision > MOST_PRECISION)
        return cm_raise(CM_ERROR_ARGUMENT, "cm_print: the precision is at most %d digits, not %d",
                        MOST_PRECISION, style.precision);
    cm_scope scope = cm_scope_begin();
    for (int i = 0; i < cm_tuple_size(x) && !cm_scope_status(); i++) {
        if (cm_is_tuple(x)) fprintf(stream, "%d: ", i);
        print_value(stream, cm_member_at(x, i), &style);
    }
    if (fflush(stream) || ferror(stream))
        cm_fail(CM_ERROR_FILE, "cm_print: cannot write: %s", strerror(errno));
    return cm_scope_leave(scope);
}
