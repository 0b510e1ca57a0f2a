"""Compiles the contracts.

compile.py python              writes the Python modules to proto/src
compile.py image SOURCE FILE   writes the descriptors of the contracts under SOURCE to FILE, for buf
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, duration_pb2, field_mask_pb2, timestamp_pb2
from protovalidate._gen.buf.validate import validate_pb

HERE = Path(__file__).parent
VALIDATE = "buf/validate/validate.proto"


def protoc(source: Path, *options: str) -> None:
    # protovalidate's wheel has no validate.proto, but it has the descriptor, which protoc also takes.
    imports = descriptor_pb2.FileDescriptorSet()
    for module in (descriptor_pb2, duration_pb2, field_mask_pb2, timestamp_pb2):
        module.DESCRIPTOR.CopyToProto(imports.file.add())
    imports.file.add().ParseFromString(validate_pb.desc().proto.to_binary())
    contracts = sorted(str(path.relative_to(source)) for path in source.glob("tallyworks/**/*.proto"))
    with tempfile.NamedTemporaryFile() as file:
        file.write(imports.SerializeToString())
        file.flush()
        command = [sys.executable, "-m", "grpc_tools.protoc", f"--descriptor_set_in={file.name}", "-I."]
        subprocess.run([*command, *options, *contracts], cwd=source, check=True)


def plugin(folder: Path, name: str, function: str) -> str:
    """A build environment has mypy-protobuf's code but not always its scripts."""
    script = folder / name
    code = f"from mypy_protobuf.main import {function}; {function}()"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{code}"\n')
    script.chmod(0o755)
    return f"--plugin=protoc-gen-{name}={script}"


def enum_comments(image: Path) -> dict[str, str]:
    """By the value's name. The descriptors in generated modules have no comments."""
    values = (
        descriptor_pb2.FileDescriptorProto.ENUM_TYPE_FIELD_NUMBER,
        descriptor_pb2.EnumDescriptorProto.VALUE_FIELD_NUMBER,
    )
    found = {}
    for file in descriptor_pb2.FileDescriptorSet.FromString(image.read_bytes()).file:
        for place in file.source_code_info.location:
            if len(place.path) == 4 and tuple(place.path[::2]) == values and place.leading_comments:
                value = file.enum_type[place.path[1]].value[place.path[3]]
                found[value.name] = " ".join(place.leading_comments.split())
    return found


def python() -> None:
    package = HERE / "src" / "tallyworks" / "v1"
    package.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        protoc(
            HERE,
            plugin(out, "mypy", "main"),
            plugin(out, "mypy_grpc", "grpc"),
            f"--python_out={out}",
            f"--grpc_python_out={out}",
            f"--mypy_out=quiet:{out}",
            f"--mypy_grpc_out=quiet,only_async:{out}",
            "--include_source_info",
            f"-o{out / 'image'}",
            VALIDATE,
        )
        comments = f"ENUM_VALUES: dict[str, str] = {enum_comments(out / 'image')!r}\n"
        (out / "tallyworks/v1/comments.py").write_text(comments)
        for stale in package.glob("*_pb2*.py*"):
            if not (out / "tallyworks/v1" / stale.name).exists() and stale.name != "validate_pb2.py":
                stale.unlink()
        for file in [*out.glob("tallyworks/v1/*"), out / "buf/validate/validate_pb2.py"]:
            # Kept inside our package, so that the wheel claims no top-level `buf`.
            code = file.read_text().replace("from buf.validate import", "from tallyworks.v1 import")
            target = package / file.name
            if not target.exists() or target.read_text() != code:
                target.write_text(code)
    (package / "__init__.py").touch()
    (package / "py.typed").touch()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["python"]:
            python()
        case ["image", source, target]:
            protoc(Path(source), "--include_imports", "--include_source_info", f"-o{Path(target).resolve()}")
        case _:
            sys.exit(__doc__)
