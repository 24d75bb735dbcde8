//! Holds the architecture: a module imports only from the layers below it, and each client library stays in its module.

use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first. The modules of one layer may not import each other.
const LAYERS: [&[&str]; 13] = [
    &["model"],
    &["config"],
    &["telemetry"],
    &["redis", "mysql"],
    &["cache"],
    &["guard"],
    &["sync"],
    &["room"],
    &["shop"],
    &["http", "workers"],
    &["app"],
    &["client", "sandbox"],
    &["cli"],
];

const CONFINED: [(&str, &str); 5] = [
    ("fred", "redis"),
    ("mysql_async", "mysql"),
    ("actix_web", "http"),
    ("actix_http", "http"),
    ("actix_server", "http"),
];

#[test]
fn modules_import_only_from_the_layers_below() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for file in rust_files(&root) {
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap();
        if !matches!(path, "lib.rs" | "main.rs") {
            found.extend(faults(path, &fs::read_to_string(&file).unwrap()));
        }
    }
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn the_check_sees_every_way_to_write_an_import() {
    let count = |path, source| faults(path, source).len();
    assert_eq!(count("cache/a.rs", "use crate::{model::{A, shop}, redis}; use super::shop; // crate::shop"), 0);
    assert_eq!(count("cache/a.rs", "use crate::shop::Shop;"), 1);
    assert_eq!(count("cache/a.rs", "use crate::{\n    model::{A, B},\n    shop::Shop,\n};"), 1);
    assert_eq!(count("cache/a.rs", "fn f() { super::super::shop::buy() }"), 1);
    assert_eq!(count("cache/mod.rs", "use super::shop;"), 1);
    assert_eq!(count("redis/a.rs", "use crate::mysql::Pool; use fred::prelude::*;"), 1);
    assert_eq!(count("shop/a.rs", "fn f(_: fred::Value, _: mysql_async::Row, _: actix_web::Error) {}"), 3);
    assert_eq!(count("utils/mod.rs", ""), 1);
}

fn rust_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// `path` is relative to `src`.
fn faults(path: &str, source: &str) -> Vec<String> {
    let module_path: Vec<&str> = path.trim_end_matches(".rs").split('/').filter(|&part| part != "mod").collect();
    let module = module_path[0];
    let Some(own) = layer(module) else { return vec![format!("{path}: `{module}` has no place in LAYERS")] };

    let code: Vec<&str> = source.lines().map(|line| line.split(" // ").next().unwrap().trim()).collect();
    let code = code.into_iter().filter(|line| !line.starts_with("//")).collect::<Vec<_>>().join(" ");
    let mut faults = Vec::new();
    for root in ["crate::".to_owned(), "super::".repeat(module_path.len())] {
        for name in code.split(&root).skip(1).flat_map(first_segments) {
            if name != module && layer(name).is_some_and(|other| other >= own) {
                faults.push(format!("{path}: `{module}` may not import `{name}`"));
            }
        }
    }
    for (library, home) in CONFINED {
        if module != home && code.contains(&format!("{library}::")) {
            faults.push(format!("{path}: `{library}` belongs in `{home}`"));
        }
    }
    faults
}

/// `a` for text that begins `a::b`; `a` and `d` for `{a::{b, c}, d}`.
fn first_segments(text: &str) -> Vec<&str> {
    let word = |at: usize| text[at..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    if !text.starts_with('{') {
        return vec![word(0)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => names.push(word(at + 1)),
            _ => {}
        }
    }
    names
}
