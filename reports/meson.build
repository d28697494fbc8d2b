reports = declare_dependency(
  link_with: static_library('oj_reports',
    'result.c',
    dependencies: [base, cjson]),
  dependencies: [base, cjson])
