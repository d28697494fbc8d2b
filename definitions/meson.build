# A file may use the operators of those before it.
definition_files = files(
  'add_norm.json',
  'add_product.json',
  'distance_losses.json',
  'gated.json',
  'likelihood_losses.json',
  'linear_cross_entropy.json',
  'masked.json',
  'optimizers.json',
  'paged_attention.json',
  'quantized.json',
  'rope.json',
  'topk_routing.json',
)

embedded_definitions = custom_target(input: definition_files, output: 'embedded.h', capture: true,
  command: [sed, '--separate', '-f', files('../reports/page/embed.sed'), '-e', '$s/$/,/', '@INPUT@'])
install_data(definition_files, install_dir: data_dir / 'definitions')
