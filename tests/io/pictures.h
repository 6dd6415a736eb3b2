/* Image files for tests to read. */
#ifndef TESTS_IO_PICTURES_H
#define TESTS_IO_PICTURES_H

enum { SIDE = 16 };

/* A grey square, at most SIDE wide, with any folders above it. */
void save_png(const char *path, int side, int shade);

/* SIDE by SIDE of noise, which its EXIF data says to turn. */
void save_jpeg(const char *path);

#endif
