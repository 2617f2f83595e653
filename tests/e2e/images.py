"""Small images, made of this machine's own programs, and archives of them written by hand."""
import gzip
import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile

from world import write

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
APPLETS = "sh cat ls env find stat touch grep id mkdir sort readlink".split()


def make_system(root, *programs):
    """A root folder with busybox and `programs`, and their libraries."""
    for name in ("usr/bin", "usr/lib", "usr/lib64", "etc", "home", "var/lib"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("busybox", *programs):
        path = shutil.which(name)
        shutil.copy(path, root / "usr/bin")
        needs = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
        for library in re.findall(r"\s/(\S+)", needs):
            (root / library).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy("/" + library, root / library)
    # Claude Code links these parts of the C library.
    for library in root.glob("usr/lib*/**/libc.so.6") if programs else ():
        for name in ("librt.so.1", "libpthread.so.0", "libdl.so.2", "libm.so.6"):
            shutil.copy(f"/{library.parent.relative_to(root)}/{name}", library.parent)
    for name in APPLETS:
        (root / "usr/bin" / name).symlink_to("busybox")
    write(root / "etc/os-release", "ID=tiny\n")
    return root


def entry(name, kind=tarfile.REGTYPE, content=b"", **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def file(name, text="", **fields):
    return entry(name, content=text.encode() if isinstance(text, str) else text, **fields)


def link(name, target):
    return entry(name, tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return entry(name, tarfile.LNKTYPE, linkname=str(target))


def tar(*entries, folder=None):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        if folder:
            archive.add(folder, ".")
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def config(layers, env=(), **fields):
    return json.dumps({"os": "linux", "architecture": ARCHITECTURE, "config": {"Env": list(env)},
                       "rootfs": {"type": "layers", "diff_ids": list(map(digest, layers))},
                       **fields}).encode()


class Layout:
    """An OCI image layout."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.files["blobs/" + digest(content).replace(":", "/")] = content
        return {"digest": digest(content), "size": len(content)}

    def image(self, layers, pack=lambda layer: gzip.compress(layer, 1, mtime=0), **fields):
        return self.blob({"schemaVersion": 2, "config": self.blob(config(layers, **fields)),
                          "layers": [self.blob(pack(layer)) for layer in layers]})

    def index(self, *manifests):
        self.files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()
        return self

    def archive(self):
        return tar(*(file(name, content) for name, content in self.files.items()))


def oci(*layers, **fields):
    layout = Layout()
    return layout.index(layout.image(layers, **fields))


def docker_archive(*layers, beside=(), **fields):
    text = config(layers, **fields)
    name = digest(text)[7:] + ".json"
    numbers = range(len(layers))
    manifest = [{"Config": name, "Layers": [f"{n}/layer.tar" for n in numbers]}]
    return tar(*(file(f"{n}.tar", layers[n]) for n in numbers),
               *(link(f"{n}/layer.tar", f"../{n}.tar") for n in numbers),
               *beside, file(name, text), file("manifest.json", json.dumps(manifest)))


def use_own_podman(world):
    """Gives Podman a store and a configuration in the world, and returns a way to call it."""
    top = world.root / "podman"
    world.env["CONTAINERS_STORAGE_CONF"] = str(write(
        top / "storage.conf", f'[storage]\ndriver="vfs"\ngraphroot="{top}/store"\nrunroot="{top}/run"\n'))
    world.env["CONTAINERS_CONF"] = str(write(
        top / "containers.conf", f'[engine]\ntmp_dir="{top}/tmp"\nlock_type="file"\nevents_logger="none"\n'
        f'cgroup_manager="cgroupfs"\nimage_copy_tmp_dir="{top}"\n'
        f'[network]\nnetwork_config_dir="{top}/networks"\n'))
    return lambda *words: world.call(["podman", *words], timeout=600).stdout
