if not get_option('text')
  subdir_done()
endif

subdir('tokenizer')
subdir('pipeline')
