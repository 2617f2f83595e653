"""A whole Debian system as an image, through Podman. Too slow for every run: `./dev image`."""
from pathlib import Path

import pytest
from images import use_own_podman
from test_agent import api, real_agent  # noqa: F401
from test_images import claude_works_in


@pytest.mark.root
def test_debootstrap_through_podman(world, origin, api, real_agent):  # noqa: F811
    archive = world.root / "debian.tar"
    world.call(["tar", "-cf", archive, "-C", Path("build/debian-root").resolve(), "."], timeout=600)
    use_own_podman(world)("import", "-q", "--change", "ENV MADE=imported", archive, "debian")
    out = world.inside(f"""echo $MADE; dpkg-query -W -f '${{Status}}\\n' apt; perl -e 'print "perl\\n"'
        find /usr /etc /var/lib -perm /6000 -o -type c
        env -i /usr/lib/apt/apt-helper download-file https://origin.test:{origin.port}/by-apt /tmp/got >&2""",
                       "--image", "debian", "--allow-host", f"origin.test:{origin.port}", timeout=600)
    assert out == "imported\ninstall ok installed\nperl\n"
    assert [seen["path"] for seen in origin.seen] == ["/by-apt"]
    claude_works_in(world, api, "debian", "ID=debian", "--split")
