# Debian 12 has llhttp as source only.
llhttp = dependency('libllhttp', required: false)
if not llhttp.found() and import('fs').exists('/usr/share/llhttp/llhttp.c')
  llhttp_include = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(include_directories: llhttp_include, link_with: static_library(
    'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
    include_directories: llhttp_include, c_args: ['-w', '-O0', '-fno-sanitize=all'],
    build_by_default: false,
  ))
endif
assert(llhttp.found() or not get_option('fuzzer'), 'the fuzzer needs llhttp')

wrapped = []
foreach name : ['_exit', 'accept4', 'getsockopt', 'clock_gettime', 'loop_share_memory',
                'tls_new_downstream', 'tls_new_upstream',
                'tls_chose_http2', 'SSL_do_handshake', 'SSL_read', 'SSL_write', 'SSL_get_error',
                'SSL_shutdown']
  wrapped += '-Wl,--wrap=' + name
endforeach

# Other builds know of it too, so that clang-tidy does.
executable(
  'fuzzer', 'main.c', 'mutate.c', 'oracle.c', 'rig.c', 'stand_ins.c', 'witness.c',
  'fuzz_files.c', 'fuzz_gateway.c', 'fuzz_http.c', 'fuzz_image.c', 'fuzz_import.c', 'fuzz_job.c',
  'fuzz_index.c', 'fuzz_codec.c',
  'fuzz_graphql.c',
  'fuzz_acp.c', 'fuzz_mcp_relay.c', 'fuzz_mcp.c',
  'fuzz_holder.c', 'fuzz_hunks.c',
  'fuzz_settings.c', 'fuzz_personal.c',
  'fuzz_screen.c', 'fuzz_emulator.c',
  'fuzz_push.c',
  'fuzz_unignore.c', 'fuzz_aws.c',
  'fuzz_verify.c',
  'fuzz_workspace.c',
  'fuzz_verify_agent.c',
  'fuzz_managed.c', 'fuzz_names.c', 'fuzz_supervisor.c', 'fuzz_team.c', 'fuzz_wire.c',
  has_server ? ['fuzz_fleet.c', 'fuzz_server.c'] : [],
  include_directories: include,
  link_with: [linked.get('ringfort-server', []), linked['ringfort-unpack'], linked['ringfort-screen'],
              linked['ringfort-gateway'],
              linked['ringfort-supervisor'], linked['ringfort'], linked['ringfort-workspace'], linked['ringfort-acp'],
              linked['ringfort-mcp']],
  dependencies: [llhttp, deps, cc.find_library('resolv')],
  link_args: ['-fsanitize=fuzzer', wrapped], build_by_default: get_option('fuzzer'),
)
