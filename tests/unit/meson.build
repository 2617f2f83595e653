unit_tests = executable(
  'unit-tests', 'main.c', 'test_base.c', 'test_policy.c', 'test_draft.c', 'test_log.c', 'test_requests.c',
  'test_judge.c', 'test_message_rules.c', 'test_amend.c', 'test_gateway.c', 'test_graphql.c',
  'test_aws.c', 'test_verify.c', 'test_spawner.c',
  'test_workspace.c', 'test_workspace_rights.c', 'test_keys.c', 'test_dial.c', 'test_prover.c',
  'test_screen.c', 'test_emulator.c', 'test_paste.c', 'test_plan.c', 'test_codec.c',
  'test_mcp.c', 'test_tools.c',
  include_directories: include, link_with: [linked['ringfort'], linked['ringfort-gateway'],
                                       linked['ringfort-supervisor'], linked['ringfort-workspace'],
                                       linked['ringfort-screen']],
  dependencies: [cmocka, deps],
)
test('unit', unit_tests)
