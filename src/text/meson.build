summary('text', get_option('text'), bool_yn: true)
if not get_option('text')
  subdir_done()
endif

library_sources += files('files.c')
subdir('tokenizer')
subdir('pipeline')
