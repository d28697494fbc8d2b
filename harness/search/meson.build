harness_sources += files(
  'causes.c',
  'clusters.c',
  'generate.c',
  'generate_data.c',
  'refit.c',
  'search.c',
  'shrink.c',
  'shrink_form.c',
  'shrink_sizes.c',
  'shrink_values.c',
  'draft.c',
  'symptom.c',
)
