//! Imports between the node's modules go one way: to the groups that `lib.rs` lists earlier.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// Each module's layer. Blank lines separate the layers in `lib.rs`.
fn layers() -> BTreeMap<String, usize> {
    let text = fs::read_to_string(source().join("lib.rs")).expect("lib.rs");
    let mut layers = BTreeMap::new();
    for (layer, group) in text.split("\n\n").enumerate() {
        let modules = group.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
        layers.extend(modules.map(|module| (module.to_owned(), layer)));
    }
    layers
}

fn files_of(module: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending = vec![source().join(module), source().join(module).with_extension("rs")];
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.expect("an entry").path())),
            Err(_) => files.extend(path.is_file().then_some(path)),
        }
    }
    files
}

/// The names that follow `crate::` or `crate::{` outside comments.
fn imported(text: &str) -> Vec<String> {
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut names = Vec::new();
    for path in code.join("\n").split("crate::").skip(1) {
        let heads = path
            .strip_prefix('{')
            .map_or(vec![path], |list| list.split('}').take(1).flat_map(|list| list.split(',')).collect());
        names.extend(heads.iter().filter_map(|head| head.trim_start().split(is_separator).next()).map(str::to_owned));
    }
    names
}

#[test]
fn no_module_imports_one_of_its_own_layer_or_a_higher_one() {
    let layers = layers();
    let mut downward = 0;
    let mut others = Vec::new();
    for (module, layer) in &layers {
        for file in files_of(module) {
            for name in imported(&fs::read_to_string(&file).expect("a source file")) {
                match layers.get(&name).filter(|_| name != *module) {
                    Some(theirs) if theirs < layer => downward += 1,
                    Some(_) => others.push(format!("{} imports {name}", file.display())),
                    None => {}
                }
            }
        }
    }
    assert_eq!(others, [""; 0]);
    assert!(downward > 100, "only {downward} imports were found");
}

#[test]
fn every_form_of_import_is_seen() {
    let text = "use crate::store::Store;\n// crate::node\nuse crate::{Result, inbox};\nlet x = crate::random::id();";
    assert_eq!(imported(text), ["store", "Result", "inbox", "random"]);
}
