//! The code has the shape that ARCHITECTURE.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::manual::{ROOT, read};

#[test]
fn each_crate_imports_what_the_table_says_and_only_crates_above_it() {
    let text = read("ARCHITECTURE.md");
    let rows = text.lines().filter(|line| line.starts_with("| `"));
    let mut above = BTreeSet::new();
    for cells in rows.map(|row| row.split('|').map(str::trim).collect::<Vec<_>>()) {
        let name = cells[1].trim_matches('`');
        let listed: BTreeSet<_> = cells[3].split(", ").filter(|it| !it.is_empty()).collect();
        let manifest = read(&format!("crates/{name}/Cargo.toml"));
        let imports = manifest.lines().filter_map(|line| line.strip_prefix("tison-"));
        let imports: BTreeSet<_> = imports.map(|it| it.split(['.', ' ']).next().unwrap()).collect();
        assert_eq!(imports, listed, "{name}");
        assert!(listed.is_subset(&above), "{name}");
        above.insert(name);
    }
    assert_eq!(above.len(), fs::read_dir(Path::new(ROOT).join("crates")).unwrap().count());
}

/// The code of a module's file or directory, without comments and tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let is_source = path.extension().is_some_and(|it| it == "rs");
    let text = fs::read_to_string(path).ok().filter(|_| is_source).unwrap_or_default();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// For each top-level module of the crate with this root file, the others that it names.
fn imports(root: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let text = code(root);
    let mut homes = BTreeMap::new();
    for statement in text.split(';') {
        let words: Vec<_> =
            words(statement).filter(|it| !["pub", "crate", "self"].contains(it)).collect();
        match words[..] {
            ["mod", module] => _ = homes.insert(module, module),
            ["use", module, ref names @ ..] if homes.get(module) == Some(&module) => {
                names.iter().for_each(|name| _ = homes.entry(name).or_insert(module));
            }
            _ => {}
        }
    }
    let of_module = |module: &str| {
        let path = root.with_file_name(module);
        let text = code(&path) + &code(&path.with_extension("rs"));
        let named = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => words(list.split(';').next().unwrap()).take(usize::MAX),
            None => words(rest).take(1),
        });
        let others = named.filter_map(|name| homes.get(name)).filter(|&&other| other != module);
        (module.to_owned(), others.map(|it| it.to_string()).collect())
    };
    homes.values().copied().map(of_module).collect()
}

#[test]
fn no_imports_run_in_a_circle() {
    let crates = fs::read_dir(Path::new(ROOT).join("crates")).unwrap();
    let roots = crates.map(|entry| entry.unwrap().path().join("src/lib.rs"));
    let mut import_count = 0;
    for root in roots.chain([PathBuf::from(ROOT).join("src/main.rs")]) {
        let mut left = imports(&root);
        import_count += left.values().flatten().count();
        while let Some(leaf) =
            left.iter().find(|(_, its)| its.iter().all(|it| !left.contains_key(it)))
        {
            left.remove(&leaf.0.clone());
        }
        assert!(left.is_empty(), "{}: {left:#?}", root.display());
    }
    assert!(import_count > 500, "only {import_count} imports were understood");
}
