use super::findings;
use crate::support::*;

#[test]
fn collisions_are_shown_by_branch_and_folder_with_refusals_first_and_the_stale_folded() {
    let work = World::new().machine("studio");
    let old = "git checkout -qb old && mkdir pay && echo old > pay/a.rs && git add . && git commit -qm old";
    work.sh(old).env("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z").ok();
    work.pushes("edits", &["src/lib.rs"]);
    work.pushes("payments", &["pay/a.rs", "pay/b.rs", "pay/deep/c.rs"]);

    let shown = work.ctl("collisions pay src").exits(3).out;
    let lines: Vec<_> = shown.lines().map(|line| line.split(" (").next().unwrap()).collect();
    let expected = [
        "refused: 3 paths would collide with 1 of 3 unmerged branches",
        "branch origin/payments",
        "  collision  adds in pay/: a.rs, b.rs",
        "  collision  adds pay/deep/c.rs",
        "branch origin/edits",
        "  overlap    edits src/lib.rs",
        "stale: old; --all shows their files",
    ];
    assert_eq!(lines[..7], expected);
    assert!(shown.contains(&work.git("rev-parse --short=7 origin/payments")));
    work.ctl("collisions pay --all").exits(3).says("stale      adds pay/a.rs");

    let refused = work.ctl("collisions pay src").json_exits(3);
    assert_eq!(findings(&work.ctl("collisions pay src --accept").json()), findings(&refused));
    assert_eq!(refused["findings"][0]["commit"], work.git("rev-parse origin/payments"));
    assert_eq!(findings(&work.ctl("collisions src --new").json()), [""; 0]);
    work.ctl("collisions pay --exclude 'origin/pay*'").ok();
    work.ctl("collisions ../pay/b.rs").dir("src").exits(3);
    assert_eq!(work.pid(), None, "it needs no node");
}

#[test]
fn a_conflict_refuses_only_when_strict() {
    let work = World::new().machine("studio");
    work.pushes("theirs", &["src/lib.rs"]);
    work.write("src/lib.rs", "ours\n");
    assert_eq!(findings(&work.ctl("collisions src/lib.rs").json()), ["conflict origin/theirs src/lib.rs"]);
    let warned = work.ctl("collisions src/lib.rs").ok().out;
    assert!(
        warned.starts_with("warning: src/lib.rs would conflict with 1 of") && !warned.contains("clear"),
        "{warned}"
    );
    work.ctl("collisions src/lib.rs --strict").exits(3).says("refused: src/lib.rs");
}

#[test]
fn only_fetch_fetches_and_an_old_fetch_is_mentioned() {
    let world = World::new();
    let (work, other) = (world.machine("studio"), world.machine("laptop"));
    work.sh("git fetch -q && touch -t 200101010000 .git/FETCH_HEAD").ok();
    other.pushes("payments", &["pay/a.rs"]);
    work.ctl("collisions pay").ok().says("the last fetch was");
    assert!(!work.ctl("collisions pay --fetch").exits(3).out.contains("the last fetch was"));
}

#[test]
fn what_cannot_be_seen_exits_4_even_when_accepted() {
    let world = World::new();
    let work = world.machine("studio");
    work.lands(&[(".mesh.toml", super::ADRS)]);
    work.pushes("payments", &["pay/a.rs"]);
    work.sh("git clone -q --depth 1 \"file://$(cd ../../origin.git && pwd)\" ../shallow").ok();
    for line in ["collisions pay --accept", "number check --accept", "number list"] {
        work.ctl(line).dir("../shallow").exits(4).says("git fetch --unshallow");
        assert_eq!(work.ctl(&format!("{line} --base gone")).json_exits(4)["error"]["code"], "unknown_base");
    }
    work.sh("rm -f .git/objects/$(git rev-parse origin/payments^{tree} | sed 's|..|&/|')").ok();
    work.ctl("collisions pay").exits(4);
}

#[test]
fn odd_names_stay_text() {
    let work = World::new().machine("studio");
    let names = ["-rf", "it's \"x\".rs", "two\nlines\x1b[2J.rs"];
    work.pushes("odd", &names);
    for name in names {
        let ask = |flags: &str| work.ctl(&format!("collisions {flags} --")).arg(name).exits(3);
        assert_eq!(each(&ask("--json").json()["findings"], "path"), [name]);
        assert!(!ask("").out.contains('\x1b'));
    }
}

#[test]
fn claim_and_who_ask_the_branches_too() {
    let work = World::new().node("studio");
    work.pushes("payments", &["pay/a.rs", "src/lib.rs"]);
    let claimed = work.by("api", "claim -x pay src").json();
    assert_eq!(each(&claimed["branches"], "path"), ["pay/a.rs"], "only a path that the base lacks is asked about");
    assert_eq!(list(&work.by("api", "claim -x pay src --no-scan").json()["branches"]).len(), 0);
    work.write("pay/b.rs", "");
    let who = eventually(|| work.by("ui", "who pay").json(), |who| !list(&who["footprints"]).is_empty());
    assert_eq!([&who["claims"][0]["session"], &who["branches"][0]["branch"]], ["api", "origin/payments"]);
}

#[test]
fn a_folder_that_cannot_be_read_is_an_error_unless_it_is_ignored() {
    let world = World::new();
    // Root reads any folder, unless it gives up the right to.
    let is_root = mesh_os::user_id() == 0;
    let Some(()) = needs(&world, if is_root { &["setpriv"] } else { &[] }) else { return };
    let wrapper = if is_root { "setpriv --bounding-set=-dac_override,-dac_read_search" } else { "" };
    let work = world.machine("studio");
    // Git warns of this file at every run, which by itself is no error.
    work.sh("touch ../rules; chmod 0 ../rules; git config core.excludesFile ../rules").ok();
    let scan = format!("mkdir -m 0 closed; trap 'rmdir closed' EXIT; {wrapper} meshctl collisions --added");

    work.sh(&scan).exits(4).says("closed");
    work.write(".git/info/exclude", "closed/\n");
    work.sh(&scan).ok();
}
