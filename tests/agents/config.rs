//! A mistake in `.mesh.toml` never turns the agent hooks off.

use super::client::*;
use crate::support::*;

/// An id that is not the root commit, so that a hook which misses it would see no claims.
const ID: &str = "id = \"shop\"\n";

#[test]
fn a_held_path_is_refused_beside_an_unknown_key_which_is_named() {
    let studio = World::new().node("studio");
    studio.write(".mesh.toml", ID);
    studio.claim("rival", "-x src/");
    let files = [
        format!("colour = true\n{ID}"),
        format!("{ID}[colour]\nred = 1\n"),
        format!("{ID}[series.adr]\npattern = \"adr/{{n}}-*.md\"\ncolour = 1\n"),
    ];

    for (number, file) in files.iter().enumerate() {
        studio.write(".mesh.toml", file);
        let claude = Claude::start(&studio, &format!("session-{number}"));
        assert_holds(&claude.briefing, &["unknown key `colour`", "rival"]);
        assert_holds(&claude.refusal("src/lib.rs"), &["held by rival", "unknown key `colour`"]);
        assert_holds(&claude.warnings("README.md"), &["unknown key `colour`"]);
        studio.ctl("claim README.md").exits(1).says("unknown key `colour`");
    }
}

#[test]
fn a_held_path_is_refused_when_the_file_is_damaged() {
    let studio = World::new().node("studio");
    studio.write(".mesh.toml", ID);
    studio.claim("rival", "-x src/");
    let claude = Claude::start(&studio, "session");
    let is_guarded = || {
        assert_holds(&claude.refusal("src/lib.rs"), &["held by rival"]);
        assert_holds(&claude.warnings("README.md"), &[".mesh.toml", "used what it could read"]);
    };

    // The id can still be read from these.
    let conflict = format!("<<<<<<< HEAD\n{ID}=======\nid = \"theirs\"\n>>>>>>> topic\n");
    let not_utf8 = [ID.as_bytes(), b"# caf\xe9\n"].concat();
    for file in [format!("strict = \"yes\"\n{ID}").into_bytes(), conflict.into_bytes(), not_utf8] {
        studio.write(".mesh.toml", file);
        is_guarded();
    }

    // Here only the last commit has it.
    studio.write(".mesh.toml", ID);
    studio.sh("git add .mesh.toml && git commit -qm settings").ok();
    for damage in ["echo 'base = [' > .mesh.toml", "echo 'id = 7' > .mesh.toml", "rm .mesh.toml; mkdir .mesh.toml"] {
        studio.sh(damage).ok();
        is_guarded();
    }
}

#[test]
fn a_held_path_is_refused_when_the_base_is_misspelt() {
    let studio = World::new().node("studio");
    studio.claim("rival", "-x src/");
    let claude = Claude::start(&studio, "session");
    studio.write(".mesh.toml", "base = \"mian\"\n");
    assert_holds(&claude.refusal("src/lib.rs"), &["held by rival"]);
}
