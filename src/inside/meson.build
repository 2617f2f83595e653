inside_programs = {
  'ringfort-exec': files('exec.c', 'client.c', '../sandbox/job.c'),
  'ringfort-launch': files('launch.c'),
}
