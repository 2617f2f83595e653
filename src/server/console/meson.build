pages = []
foreach name : ['index.html', 'icon.svg', 'base.css', 'pages.css', 'api.js', 'app.js', 'chart.js',
                'diff.js', 'dom.js', 'machines.js', 'parts.js', 'refusals.js', 'requests.js',
                'revisions.js']
  pages += [name, files(meson.project_source_root() / 'data/console' / name)]
endforeach

server_sources += files('console.c', 'pages.c', 'sessions.c')
server_sources += custom_target(
  output: 'console_files.c',
  command: [python, files(meson.project_source_root() / 'tools/embed.py'), '@OUTPUT@', pages],
)
