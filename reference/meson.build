reference_sources = files(
  'activations.c',
  'ball.c',
  'chain.c',
  'chain_patterns.c',
  'chain_plan.c',
  'chain_step.c',
  'codes.c',
  'deviation.c',
  'integers.c',
  'intermediate.c',
  'logit_errors.c',
  'logits.c',
  'normalize.c',
  'piecewise.c',
  'pointwise.c',
  'peak.c',
  'pulls.c',
  'reference.c',
  'row_sums.c',
  'short_sum.c',
  'sum.c',
  'totals.c',
)
foreach family : families
  reference_sources += files(family + '.c')
endforeach

# Fused multiply-adds would make the balls depend on the machine.
reference = declare_dependency(
  link_with: static_library('oj_reference', reference_sources, dependencies: ops, c_args: '-ffp-contract=off'),
  dependencies: ops)
