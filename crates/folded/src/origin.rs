//! What a module's path tells about its code. Text has nothing else to go by.

use crate::Kind;

/// The last part of a path.
pub(crate) fn file_name(path: &str) -> &str {
    memchr::memrchr(b'/', path.as_bytes()).map_or(path, |slash| &path[slash + 1..])
}

/// The kind of code in a module, as `perf script` spells it.
pub(crate) fn kind_of_module(path: &str) -> Kind {
    let path = path.strip_suffix(" (deleted)").unwrap_or(path);
    if let Some(region) = path.strip_prefix('[') {
        return kind_of_region(region.trim_end_matches(']'));
    }
    let name = file_name(path);
    let has_extension =
        |wanted| name.as_bytes().split(|&byte| byte == b'.').skip(1).any(|part| part == wanted);
    if path.is_empty() {
        Kind::Unmarked
    } else if path == "inlined" {
        Kind::Inlined
    } else if name.starts_with("perf-") && name.ends_with(".map")
        || name.starts_with("jitted-") && name.ends_with(".so")
    {
        Kind::Jit
    } else if name.starts_with("vmlinux") || has_extension(b"ko") || is_bpf(path) {
        Kind::Kernel
    } else if has_extension(b"so") {
        Kind::Library
    } else if ["//anon", "/memfd:", "/dev/", "/anon_hugepage"].iter().any(|it| path.starts_with(it))
    {
        Kind::Unknown
    } else {
        Kind::Application
    }
}

/// Whether the module is a BPF program.
pub(crate) fn is_bpf(path: &str) -> bool {
    path.starts_with("bpf_prog_")
}

/// Brackets hold the kernel and its modules, but also the regions of a process that are no file.
fn kind_of_region(name: &str) -> Kind {
    match name.split([':', ' ']).next().unwrap_or(name) {
        "vdso" | "vdso32" | "vdsox32" | "vsyscall" | "vectors" | "sigpage" => Kind::Library,
        "JIT" => Kind::Jit,
        "unknown" | "heap" | "stack" | "anon" | "anon_shmem" | "vvar" | "uprobes" => Kind::Unknown,
        "truncated" | "inferred" => Kind::Unknown,
        _ => Kind::Kernel,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_tell_kinds() {
        for (path, kind) in [
            ("/usr/bin/python3.11", Kind::Application),
            ("/opt/my.solver", Kind::Application),
            ("/lib/libc.so.6", Kind::Library),
            ("/lib/libm-2.31.so (deleted)", Kind::Library),
            ("[vdso]", Kind::Library),
            ("[kernel.kallsyms]", Kind::Kernel),
            ("[nf_tables]", Kind::Kernel),
            ("/lib/modules/6.1/xfs.ko.xz", Kind::Kernel),
            ("/boot/vmlinux-6.1", Kind::Kernel),
            ("/tmp/perf-12.map", Kind::Jit),
            ("[JIT app cache]", Kind::Jit),
            ("[stack:12]", Kind::Unknown),
            ("//anon", Kind::Unknown),
            ("", Kind::Unmarked),
        ] {
            assert_eq!(kind_of_module(path), kind, "{path}");
        }
    }
}
