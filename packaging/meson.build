# All that is installed beside the programs.
top = meson.project_source_root()
data = get_option('datadir')

install_data(top / 'data/policy.schema.json', top / 'data/output.schema.json',
             install_dir: data / 'ringfort')
install_data(top / 'data/apparmor/ringfort', install_dir: data / 'ringfort/apparmor')
foreach shell, place : {'bash': 'bash-completion/completions/ringfort',
                        'zsh': 'zsh/site-functions/_ringfort',
                        'fish': 'fish/vendor_completions.d/ringfort.fish'}
  install_data(top / 'data/completions/ringfort.' + shell, rename: place, install_dir: data)
endforeach

install_data(top / 'README.md', top / 'CHANGELOG.md', top / 'SECURITY.md', top / 'LICENSE',
             install_dir: data / 'doc/ringfort')
install_subdir(top / 'docs', install_dir: data / 'doc/ringfort')
# The built-in lists, which the manual links to.
install_data(top / 'data/presets.yaml', top / 'data/protected-paths.txt', top / 'data/toolchains.yaml',
             install_dir: data / 'doc/ringfort/data')
install_subdir(top / 'data/agents', install_dir: data / 'doc/ringfort/data')

# ringfort is asked for its commands, which a cross build cannot do.
lowdown = find_program('lowdown', required: get_option('man'))
if lowdown.found() and meson.can_run_host_binaries()
  pages = {'ringfort.1': 'commands.md', 'ringfort.yaml.5': 'policy.md'}
  if has_server
    pages += {'ringfort-server.1': 'team-server.md'}
  endif
  foreach name, source : pages
    custom_target(
      output: name,
      command: [python, files(top / 'tools/manual.py'), '@OUTPUT@', top / 'docs',
                meson.project_version(), lowdown, programs['ringfort']],
      depend_files: [top / 'docs' / source, top / 'README.md'],
      install: true, install_dir: get_option('mandir') / 'man' + name[-1],
    )
  endforeach
endif
