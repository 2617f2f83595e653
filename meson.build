project(
  'ringfort',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
python = find_program('python3')

# The gateway is found from ringfort's own place, so an installation can be moved.
gateway_folder = get_option('libexecdir') / 'ringfort'
gateway_from_bin = run_command(
  python, '-c', 'import os, sys; print(os.path.relpath(*sys.argv[1:]))',
  get_option('prefix') / gateway_folder, get_option('prefix') / get_option('bindir'),
  check: true,
).stdout().strip()

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DOPENSSL_NO_DEPRECATED',
  '-DRINGFORT_VERSION="@0@"'.format(meson.project_version()),
  '-DGATEWAY_FOLDER_FROM_BIN="@0@"'.format(gateway_from_bin),
  '-Wshadow', '-Wconversion', '-Wformat=2', '-Wvla', '-Wmissing-prototypes',
  '-ffunction-sections', '-fdata-sections',
  cc.get_supported_arguments('-fstack-protector-strong', '-fstack-clash-protection',
                             '-fcf-protection=full', '-mbranch-protection=standard',
                             '-fno-delete-null-pointer-checks'),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  has_level_3 = cc.compiles(
    '#include <string.h>', name: '_FORTIFY_SOURCE=3',
    args: ['-O2', '-Werror', '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3'],
  )
  add_project_arguments(
    '-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=' + (has_level_3 ? '3' : '2'), language: 'c',
  )
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

include = include_directories('src')
subdir('src')

export_filters = executable(
  'export_filters', 'tools/export_filters.c',
  include_directories: include, dependencies: dependency('libseccomp', native: true),
  c_args: '-D_GNU_SOURCE', native: true,
)
embedded = []
foreach name : ['sandbox', 'no-setuid', 'no-unix-sockets', 'no-sockets', 'workspace',
                'gateway', 'tls', 'unpack', 'supervisor', 'inspector', 'broker', 'no-exec', 'screen']
  embedded += ['filters' / name, custom_target(
    output: name + '.bpf',
    command: [export_filters, host_machine.cpu_family(), name, '@OUTPUT@'],
  )]
endforeach
foreach name : ['defaults.yaml', 'guide.md', 'guide-also.md', 'guide-push.md', 'presets.yaml', 'protected-paths.txt',
                'snap.sh', 'toolchains.yaml',
                'agents/claude.yaml', 'agents/codex.yaml', 'agents/gemini.yaml', 'agents/grok.yaml',
                'agents/opencode.yaml', 'agents/amp.yaml', 'agents/copilot.yaml', 'agents/pi.yaml',
                'agents/qwen.yaml', 'trials.yaml', 'sshd.sh', 'wrapper.sh']
  embedded += [name, files('data' / name)]
endforeach
builtin = custom_target(
  output: 'builtin.c', command: [python, files('tools/embed.py'), '@OUTPUT@', embedded],
)

pages = []
foreach name : ['index.html', 'icon.svg', 'base.css', 'pages.css', 'api.js', 'app.js', 'chart.js',
                'diff.js', 'dom.js', 'machines.js', 'parts.js', 'refusals.js', 'requests.js',
                'revisions.js']
  pages += [name, files('data/console' / name)]
endforeach
generated = {
  'lib/base': builtin,
  'team/server/console': custom_target(
    output: 'console_files.c', command: [python, files('tools/embed.py'), '@OUTPUT@', pages],
  ),
}

common_deps = [dependency('libevent_core'), dependency('yaml-0.1'), dependency('jansson'),
               dependency('libmnl'), dependency('expat', version: '>=2.4'), dependency('threads')]
tls_deps = [dependency('openssl', version: '>=3.0'), dependency('libnghttp2'),
            dependency('libcurl', version: '>=7.81')]
unpack_deps = [dependency('libarchive'), dependency('libcrypto')]
server_deps = [
  dependency('sqlite3', version: '>=3.35', required: get_option('server')),
  dependency('libpq', required: get_option('server')),
]
has_server = server_deps[0].found() and server_deps[1].found()
deps = [common_deps, tls_deps, unpack_deps, dependency('vterm', version: '>=0.1.3'), server_deps]

# Each folder is a library, and each executable names the folders that it may take code from.
libraries = {}
foreach folder, list : sources
  if has_server or not folder.startswith('team/server')
    libraries += {folder: static_library(
      folder.underscorify(), list, generated.get(folder, []),
      include_directories: include, dependencies: deps,
    )}
  endif
endforeach

plan_folders = ['lib/', 'proto', 'plan', 'workspace/client', 'workspace/store', 'team/client', 'team/revision']
executables = {
  'ringfort': ['cli/main.c', 'cli', 'tools', 'team/gateway', 'broker', 'launch'] + plan_folders,
  'ringfort-supervisor': ['supervisor/main.c', 'lib/', 'proto', 'supervisor', 'driver', 'init'],
  'ringfort-broker': ['broker/main.c', 'broker'] + plan_folders,
  'ringfort-gateway': ['gateway/main.c', 'lib/', 'proto', 'gateway'],
  'ringfort-probe': ['tools/verify/probe/main.c', 'lib/', 'proto', 'tools/verify/probe'],
  'ringfort-unpack': ['helpers/unpack/main.c', 'lib/', 'helpers/unpack'],
  'ringfort-screen': ['helpers/screen/main.c', 'lib/', 'helpers/screen', 'launch/terminal', 'launch/paste'],
  'ringfort-team': ['team/sync/main.c', 'lib/', 'team/sync', 'team/client', 'team/revision'],
  'ringfort-login': ['helpers/login/main.c', 'helpers/login', 'launch'] + plan_folders,
  'ringfort-exec': ['helpers/exec/main.c', 'lib/', 'proto', 'init', 'helpers/exec'],
  'ringfort-workspace': ['workspace/main.c', 'lib/', 'proto', 'workspace', 'driver/ns', 'init'],
  'ringfort-launch': ['helpers/launch/main.c', 'lib/'],
  'ringfort-mcp': ['helpers/mcp/main.c', 'lib/', 'proto', 'helpers/mcp'],
  'ringfort-acp': ['helpers/acp/main.c', 'lib/', 'helpers/acp'],
}
if has_server
  executables += {'ringfort-server': ['team/server/main.c', 'lib/', 'team/server', 'team/revision',
                                      'plan/agents', 'plan/managers']}
endif

linked = {}
programs = {}
foreach name, parts : executables
  with = []
  foreach prefix : parts
    foreach folder, library : libraries
      with += folder.startswith(prefix) ? [library] : []
    endforeach
  endforeach
  linked += {name: with}
  programs += {name: executable(
    name, 'src' / parts[0], include_directories: include, link_with: with, install: true,
    link_args: '-Wl,-Map=@0@.map'.format(name), # for tools/check_links.py
    install_dir: name in ['ringfort', 'ringfort-server'] ? get_option('bindir') : gateway_folder,
  )}
endforeach

subdir('packaging')

cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
  subdir('tests/unit')
endif
if get_option('tests').enabled()
  subdir('tests/weakened')
endif
subdir('tests/fuzz')
