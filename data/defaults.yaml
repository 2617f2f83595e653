# The first layer of every policy. The package registries that the user's npm and pip are set up
# for are added to these hosts at run time.
version: 1
hosts:
  - host: api.github.com
  - host: pypi.org
  - host: files.pythonhosted.org
