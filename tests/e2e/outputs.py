"""Checks what ringfort prints as JSON against the schema that it ships."""
import functools
import json
from pathlib import Path

import jsonschema

SCHEMA = json.loads((Path(__file__).parents[2] / "data/output.schema.json").read_text())


@functools.cache
def validator(name):
    return jsonschema.Draft202012Validator(
        {"$defs": SCHEMA["$defs"], "$ref": f"#/$defs/{name}"} if name else SCHEMA)


def checked(name, value):
    """Returns `value`, which must fit the entry `name`, such as "team-log". Text is parsed first."""
    if isinstance(value, str):
        assert value.isascii() and value.endswith("\n") or "\n" not in value, value
        value = json.loads(value)
    validator(name).validate(value)
    return value


def answer(world, command, *words, **options):
    """What `ringfort COMMAND --json WORD...` prints, which must be one value of its shape."""
    printed = world.ringfort(*command.split(), "--json", *words, **options).stdout
    return checked(command.replace(" ", "-"), printed)


def failure(world, command, *words, status=2, **options):
    """The same for one that fails. A person is told the same."""
    done = world.ringfort(*command.split(), "--json", *words, status=status, **options)
    error = checked("error", done.stdout)["error"]
    assert done.stdout.count("\n") == 1 and error["message"] in done.stderr
    return error
