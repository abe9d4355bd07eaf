use std::path::Path;
use std::time::Duration;

use mesh_core::target::Target;
use mesh_git::{Config, GitError};

use crate::support::{ADR, Dir};

const FULL: &str = r#"# settings
base = "origin/main"
shared = ["**/*.lock", "/CHANGELOG.md"]
exclude = ["origin/wip/*"]
strict = true
footprints = false
stale_after = "30d"
check = "make test"

[series.adr]
pattern = "docs/adr/{n}-*.md"
range = [1, 999]
max_gap = 5
"#;

fn parse(text: &str) -> Result<Config, GitError> {
    Config::parse(text, Path::new(".mesh.toml"))
}

#[test]
fn every_setting_is_read() {
    let config = parse(FULL).unwrap();
    assert_eq!((config.base.as_deref(), config.check.as_deref()), (Some("origin/main"), Some("make test")));
    assert_eq!((config.strict, config.footprints, config.stale_after), (true, false, Duration::from_secs(30 * 86_400)));
    assert!(config.is_shared(&Target::file("a/Cargo.lock")) && config.is_shared(&Target::file("CHANGELOG.md")));
    let (series, member) = config.member("docs/adr/0042-x.md").unwrap();
    assert_eq!((&*series.name, series.range.clone(), series.max_gap, member.number), ("adr", 1..=999, 5, 42));
}

#[test]
fn crlf_and_a_byte_order_mark_read_the_same() {
    assert_eq!(parse(&format!("\u{feff}{}", FULL.replace('\n', "\r\n"))).unwrap(), parse(FULL).unwrap());
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let cases = [
        ("exclude =", "exlcude =", "line 4: unknown key `exlcude`; the nearest valid key is `exclude`"),
        ("pattern =", "patern =", "line 11: unknown key `patern`; the nearest valid key is `pattern`"),
        ("[series.adr]", "[serie.adr]", "line 10: unknown key `serie`; the nearest valid key is `series`"),
        ("max_gap = 5", "base = \"main\"", "line 13: `base` does not belong here"),
        ("true", "\"yes\"", "line 5: `strict` must be true or false"),
        ("\"30d\"", "30", "line 7: `stale_after` must be a duration"),
        ("[1, 999]", "[999, 1]", "line 12: `range` must be"),
        ("{n}", "NNNN", "line 11: a pattern needs exactly one `{n}`"),
        ("\"origin/main\"", "origin/main", "line 2: "),
        (" \"origin/main\"", "\u{a0}\"origin/main\"", "the line holds U+00A0"),
        ("\"origin/main\"", "“origin/main”", "the line holds U+201C"),
    ];
    for (right, wrong, expected) in cases {
        let error = parse(&FULL.replace(right, wrong).replace('\n', "\r\n")).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!((error.code(), error.cannot_see()), ("bad_config", false));
    }
}

#[test]
fn a_file_that_is_not_utf8_is_an_error_rather_than_the_defaults() {
    let work = Dir::repository();
    std::fs::write(work.path.join(".mesh.toml"), b"strict = true\n# caf\xe9\n").unwrap();
    assert!(work.repo().config().unwrap_err().to_string().ends_with("line 2: this is not UTF-8 text"));
}

#[test]
fn a_worktree_without_the_file_uses_the_root_checkouts() {
    let work = Dir::repository();
    work.write(".mesh.toml", ADR);
    assert_eq!(work.worktree("topic").repo().config().unwrap().series[0].name, "adr");
}

#[test]
fn the_keys_that_the_first_release_does_not_know_are_listed() {
    let work = Dir::repository();
    let newer_keys = || work.repo().config_keys_above(mesh_core::level::FIRST);
    assert_eq!(newer_keys().unwrap(), [""; 0]);

    work.write(".mesh.toml", &format!("id = \"a\"\nmesh = \"b\"\n{FULL}baseline = []\n"));
    assert_eq!(newer_keys().unwrap(), [""; 0]);

    work.write(".mesh.toml", &format!("colour = 1\n{FULL}flavour = \"x\"\n[weather]\nrain = true\n"));
    assert_eq!(newer_keys().unwrap(), ["colour", "weather", "series.adr.flavour"]);

    work.write(".mesh.toml", "base = [");
    assert_eq!(newer_keys().unwrap_err().code(), "bad_config");
}

#[test]
fn a_lenient_reader_keeps_every_known_setting_beside_unknown_keys() {
    let work = Dir::repository();
    work.write(".mesh.toml", &format!("colour = 1\n{FULL}flavour = \"x\"\n[series.other]\nflavour = \"y\"\n"));

    assert_eq!(work.repo_without_git().lenient().config().unwrap(), parse(FULL).unwrap());
    let faults = work.repo().config_faults();
    assert!(!faults.is_empty() && !faults.iter().any(mesh_git::ConfigFault::is_damage), "{faults:?}");
}
