"""The programs that get profiled. Each function returns a command line."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from bench.harness import ROOT, Bench

PROGRAMS = ROOT / "bench/programs"


def repeated(line: str, times: int) -> str:
    return f"sh -c 'for i in $(seq {times}); do {line}; done'"


def cpython(_: Bench) -> str:
    library = next(Path("/usr/lib").glob("python3.*"))
    packages = ["asyncio", "email", "unittest", "xml", "encodings"]
    return "/usr/bin/python3 -m tabnanny " + " ".join(str(library / name) for name in packages)


def rust(bench: Bench) -> str:
    bench.make("busy", f"rustc -O -C debuginfo=2 -o $OUT {PROGRAMS}/busy.rs")
    return "./busy 100"


def cplusplus(bench: Bench) -> str:
    bench.make("json.cpp", f"cp {PROGRAMS}/json.cpp $OUT")
    return "g++ -fsyntax-only json.cpp"


def copy_toolchain(bench: Bench) -> None:
    bench.make("toolchain", 'mkdir $OUT; cp -r "$(rustc --print sysroot)"/{bin,lib} $OUT')


def readme(bench: Bench) -> str:
    """The command of the README's first flame graph."""
    copy_toolchain(bench)
    bench.make("readme.rs", f"cp {PROGRAMS}/busy.rs $OUT")
    return "toolchain/bin/rustc -O readme.rs -o readme.out"


def rustc(bench: Bench) -> str:
    """Checks gimli, a large crate that needs no other. Both are copied where any user may read."""
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=ROOT)
    gimli = next(crate for crate in json.loads(metadata)["packages"] if crate["name"] == "gimli")
    bench.make("gimli", f"cp -r {Path(gimli['manifest_path']).parent}/src $OUT")
    copy_toolchain(bench)
    features = " ".join(f"--cfg 'feature=\"{name}\"'" for name in ["read", "read-core", "std"])
    return (
        f"toolchain/bin/rustc --edition {gimli['edition']} --crate-type lib --emit metadata "
        f"--cap-lints allow {features} -o gimli.rmeta gimli/lib.rs"
    )


def node(bench: Bench) -> str:
    bench.make("busy.js", f"cp {PROGRAMS}/busy.js $OUT")
    bench.make("node", 'cp "$(command -v node)" $OUT')
    return "./node busy.js"


def go(bench: Bench) -> str:
    bench.make("busy-go", f"go build -o $OUT {PROGRAMS}/busy.go")
    return "./busy-go"


def fortran(bench: Bench) -> str:
    source = ROOT / "tests/programs/arrays.f90"
    bench.make("arrays", f"gfortran -O2 -g -fopenmp -fstack-arrays -o $OUT {source}")
    return "./arrays 300"


def ffmpeg(_: Bench) -> str:
    return "ffmpeg -v quiet -f lavfi -i testsrc2=size=1280x720:duration=3 -c:v libx264 -f null -"


def openssl(bench: Bench) -> str:
    bench.make("zeros", "head -c 200M /dev/zero >$OUT")
    lines = [
        "openssl enc -chacha20 -pbkdf2 -k x -in zeros | openssl sha512",
        "openssl enc -aes-256-ctr -pbkdf2 -k x -in zeros | openssl sha3-256",
        "openssl speed -seconds 1 rsa2048",
    ]
    return f"sh -c '({'; '.join(lines)}) >/dev/null 2>&1'"


WORKLOADS: dict[str, Callable[[Bench], str]] = {
    "CPython": cpython,
    "Rust, linked by LLD": rust,
    "g++": cplusplus,
    "rustc, checking a crate": rustc,
    "`rustc -O`, as in the README": readme,
    "node": node,
    "Go": go,
    "gfortran with OpenMP and large automatic arrays": fortran,
    "ffmpeg with x264": ffmpeg,
    "OpenSSL": openssl,
}
