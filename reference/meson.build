reference_sources = files(
  'activations.c',
  'ball.c',
  'balls.c',
  'casts.c',
  'chain.c',
  'chain_blocks.c',
  'chain_patterns.c',
  'chain_plan.c',
  'chain_step.c',
  'codes.c',
  'deviation.c',
  'functions.c',
  'gpu_tile.c',
  'integers.c',
  'intermediate.c',
  'logits.c',
  'narrow_pulls.c',
  'normalize.c',
  'panel.c',
  'piecewise.c',
  'pointwise.c',
  'peak.c',
  'pulls.c',
  'reference.c',
  'rhythm.c',
  'rounding.c',
  'row_sums.c',
  'rows.c',
  'short_sum.c',
  'stretch.c',
  'strip.c',
  'submatrix.c',
  'sum.c',
  'summands.c',
  'sweeps.c',
  'totals.c',
  'vector_functions.c',
  'vector_pointwise.c',
  'vector_sums.c',
  'vector_sweeps.c',
  'vectors.c',
)
foreach family : families
  reference_sources += files(family + '.c')
endforeach
if 'grid_sample' in families
  reference_sources += files('grid_sample_cells.c', 'grid_sample_scatter.c', 'grid_sample_taps.c')
endif
if 'conv' in families
  reference_sources += files('transform.c')
endif
if 'move' in families
  reference_sources += files('view.c')
endif
if 'attention' in families
  reference_sources += files('attention_backward.c', 'attention_lines.c', 'attention_query.c')
endif

# Fused multiply-adds would make the balls depend on the machine. Nothing reads the exception flags, so
# loops that select may be vectorized.
rule_args = ['-ffp-contract=off', '-fno-trapping-math', '-fopenmp-simd']
reference = declare_dependency(
  link_with: static_library('oj_reference', reference_sources, dependencies: [ops, blas],
    c_args: rule_args + only_line_tables),
  dependencies: ops)
