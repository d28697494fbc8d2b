# A file may use the operators of those before it.
definition_files = files(
  'adamw_step.json',
  'add_norm.json',
  'gated.json',
  'linear_cross_entropy.json',
  'paged_attention.json',
  'quantized.json',
  'rope.json',
  'topk_routing.json',
)

embedded_definitions = custom_target(input: definition_files, output: 'embedded.h', capture: true,
  command: [sed, '--separate', '-f', files('../reports/page/embed.sed'), '-e', '$s/$/,/', '@INPUT@'])
install_data(definition_files, install_dir: data_dir / 'definitions')
