/* A fit's history as a CSV log and as an SVG plot. */
#include "base/file.h"
#include "train/history.h"
#include "train/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

static void put(cm_writer *writer, const char *format, ...) CM_PRINTF_(2, 3);

/* For short text. */
static void put(cm_writer *writer, const char *format, ...) {
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cm_write(writer, text, strlen(text));
}

static cm_status write_report(const cm_history *history, const char *path,
                              void (*write)(cm_writer *writer, const cm_history *history)) {
    cm_scope scope = cm_scope_begin();
    cm_writer *writer = cm_writer_open(path);
    if (writer) {
        write(writer, history);
        cm_writer_commit(writer);
    }
    return cm_scope_leave(scope);
}

/* ---- The log ---- */

static void put_heading(cm_writer *writer, const char *name) {
    const char *quote = strpbrk(name, ",;\"\r\n") ? "\"" : "";
    put(writer, ",%s", quote);
    for (; *name; name++) put(writer, "%c%s", *name, *name == '"' ? "\"" : "");
    put(writer, "%s", quote);
}

static void write_log(cm_writer *writer, const cm_history *history) {
    put(writer, "epoch,step,rate");
    for (int i = 0; i < history->score_count; i++) put_heading(writer, history->scores[i].name);
    for (int64_t epoch = 0; epoch < cm_history_epochs(history); epoch++) {
        const double *row = cm_history_row(history, epoch);
        put(writer, "\n%" PRId64, epoch + 1);
        for (size_t i = 0; i < cm_history_width(history); i++)
            put(writer, ",%s", cm_number_text(row[i], i == CM_COLUMN_STEP ? 16 : 7).chars);
    }
    put(writer, "\n");
}

cm_status cm_write_log(const cm_history *history, const char *path) {
    return write_report(history, path, write_log);
}

/* ---- The plot ---- */

enum { WIDTH = 720, HEIGHT = 420, LEFT = 70, RIGHT = 690, TOP = 40, BOTTOM = 370 };
static const double most_ticks = 6;

struct point {
    double step, loss;
};

struct series {
    const char *name, *color;
    int64_t (*count)(const cm_history *history);
    struct point (*at)(const cm_history *history, int64_t index);
    bool has_dots;
};

static int64_t training_count(const cm_history *history) {
    return cm_ceil_div(history->steps, cm_curve_span(history->steps));
}

static struct point training_point(const cm_history *history, int64_t index) {
    int64_t span = cm_curve_span(history->steps), end = CM_MIN((index + 1) * span, history->steps);
    return (struct point){(double)end, history->curve[index] / (double)(end - index * span)};
}

static int64_t validation_count(const cm_history *history) {
    return history->score_count > history->epoch.metrics ? cm_history_epochs(history) : 0;
}

static struct point validation_point(const cm_history *history, int64_t index) {
    const double *row = cm_history_row(history, index);
    return (struct point){row[CM_COLUMN_STEP], row[CM_COLUMN_SCORES + history->epoch.metrics]};
}

static const struct series all_series[] = {
    {"training", "#1f77b4", training_count, training_point},
    {"validation", "#d95f02", validation_count, validation_point, .has_dots = true},
};

/* A loss is an F32, so nothing larger has been one. */
static bool can_draw(struct point point) {
    return fabs(point.loss) < 1e39 && fabs(point.step) < 1e39;
}

/* Values from `first` ticks of `unit` to `last`, drawn from pixel `start` to `end`. */
struct axis {
    double unit;
    int first, last, start, end;
};

/* It covers `low` to `high`, which lie on either side of zero, in ticks of 1, 2 or 5 times a power
 * of ten. */
static struct axis axis_over(double low, double high, double least_unit, int start, int end) {
    double rough = fmax((high - low) / most_ticks, least_unit),
           power = pow(10, floor(log10(rough)));
    double unit = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    int first = (int)floor(low / unit);
    return (struct axis){unit, first, CM_MAX((int)ceil(high / unit), first + 1), start, end};
}

static cm_text pixel(const struct axis *axis, double value) {
    double share = (value / axis->unit - axis->first) / (axis->last - axis->first);
    return cm_number_text(axis->start + share * (axis->end - axis->start), 5);
}

static void draw_axes(cm_writer *writer, const struct axis *x, const struct axis *y) {
    for (int tick = y->first; tick <= y->last; tick++) {
        cm_text at = pixel(y, tick * y->unit);
        put(writer, "<path d='M%d %sH%d' stroke='#ddd'/>", LEFT, at.chars, RIGHT);
        put(writer, "<text x='%d' y='%s' dy='4' text-anchor='end'>%s</text>\n", LEFT - 8, at.chars,
            cm_number_text(tick * y->unit, 4).chars);
    }
    for (int tick = x->first; tick <= x->last; tick++)
        put(writer, "<text x='%s' y='%d' text-anchor='middle'>%s</text>\n",
            pixel(x, tick * x->unit).chars, BOTTOM + 18, cm_number_text(tick * x->unit, 9).chars);
    put(writer, "<text x='%d' y='%d' text-anchor='middle'>step</text>\n", (LEFT + RIGHT) / 2,
        HEIGHT - 10);
    put(writer, "<text x='%d' y='%d' font-weight='bold'>loss</text>\n", LEFT, TOP - 16);
}

static void draw_series(cm_writer *writer, const cm_history *history, const struct series *series,
                        const struct axis *x, const struct axis *y) {
    int64_t count = series->count(history);
    if (!count) return;
    put(writer, "<g id='%s' fill='%s'><text x='%d' y='%d' text-anchor='end'>%s</text>\n",
        series->name, series->color, RIGHT - 80 * (int)(series - all_series), TOP - 16,
        series->name);
    put(writer, "<polyline fill='none' stroke='%s' stroke-width='1.5' points='", series->color);
    for (int64_t i = 0; i < count; i++) {
        struct point point = series->at(history, i);
        if (can_draw(point))
            put(writer, "%s,%s ", pixel(x, point.step).chars, pixel(y, point.loss).chars);
    }
    put(writer, "'/>\n");
    for (int64_t i = 0; series->has_dots && i < count; i++) {
        struct point point = series->at(history, i);
        if (can_draw(point))
            put(writer, "<circle cx='%s' cy='%s' r='3'/>\n", pixel(x, point.step).chars,
                pixel(y, point.loss).chars);
    }
    put(writer, "</g>\n");
}

static void write_plot(cm_writer *writer, const cm_history *history) {
    double low = 0, high = 0;
    for (size_t s = 0; s < CM_COUNT(all_series); s++) {
        for (int64_t i = 0; i < all_series[s].count(history); i++) {
            struct point point = all_series[s].at(history, i);
            if (!can_draw(point)) continue;
            low = fmin(low, point.loss);
            high = fmax(high, point.loss);
        }
    }
    struct axis x = axis_over(0, (double)history->steps, 1, LEFT, RIGHT);
    struct axis y = axis_over(low, high, high > low ? 1e-45 : 1, BOTTOM, TOP);
    put(writer,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
        "font-size='13'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
        WIDTH, HEIGHT);
    draw_axes(writer, &x, &y);
    for (size_t s = 0; s < CM_COUNT(all_series); s++)
        draw_series(writer, history, &all_series[s], &x, &y);
    put(writer, "</svg>\n");
}

cm_status cm_write_plot(const cm_history *history, const char *path) {
    return write_report(history, path, write_plot);
}
