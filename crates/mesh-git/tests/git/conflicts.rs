use std::fs;

use mesh_core::conflict::{Finding, Verdict};
use mesh_git::conflicts::Comparer;

use crate::support::pairs::{conflicts_in_git, generate, gossiped, judge};
use crate::support::{Dir, ODD_NAMES, formats};

/// Twenty lines that say their numbers, but for those `changed`.
fn numbered(changed: &[(usize, &str)]) -> String {
    let line = |number| {
        changed.iter().find(|(at, _)| *at == number).map_or(format!("line {number}\n"), |(_, text)| (*text).into())
    };
    (1..=20).map(line).collect()
}

fn shown(findings: Vec<Finding>) -> String {
    let all = findings.iter().map(|finding| format!("{} {:?} {:?}", finding.path, finding.reason, finding.lines));
    all.collect::<Vec<_>>().join("; ")
}

#[track_caller]
fn sh(work: &Dir, line: &str) {
    let output = work.command("sh").args(["-ec", line]).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

struct Clones {
    origin: Dir,
    ours: Dir,
    theirs: Dir,
}

impl Clones {
    fn new() -> Self {
        Self::of(Dir::repository(), &[("f", &numbered(&[]))])
    }

    fn of(origin: Dir, files: &[(&str, &str)]) -> Self {
        origin.commit(files);
        Self { ours: origin.clone_as("ours", &[]), theirs: origin.clone_as("theirs", &[]), origin }
    }

    fn findings(&self) -> Vec<Finding> {
        let repo = self.ours.repo();
        let mut comparer = Comparer::new(&repo, None).unwrap();
        comparer.between(&comparer.ours().unwrap(), &gossiped(&self.theirs)).unwrap()
    }

    /// Also has git confirm it, which commits both sides.
    #[track_caller]
    fn assert(&self, expected: &str) {
        let findings = self.findings();
        let conflicts = findings.iter().any(|finding| finding.reason.verdict() == Verdict::Conflict);
        assert_eq!(shown(findings), expected);
        assert_eq!(!conflicts_in_git(&self.ours, &self.theirs).is_empty(), conflicts, "git disagrees");
    }

    fn with_base(&self) -> (bool, String) {
        let repo = self.ours.repo();
        let mut comparer = Comparer::new(&repo, None).unwrap();
        let found = comparer.with_base(&comparer.ours().unwrap()).unwrap();
        (found.has_moved, shown(found.findings))
    }
}

#[test]
fn random_pairs_of_edits_get_the_verdict_that_git_gives() {
    let mut random = fastrand::Rng::with_seed(18);
    for forks in [[0, 0], [0, 1], [1, 0]] {
        let outcomes = judge(&generate(&mut random, 200, forks), forks);
        let wrong = outcomes.iter().filter(|one| one.git_conflicts != (one.verdict == Some(Verdict::Conflict))).count();
        let real = outcomes.iter().filter(|one| one.git_conflicts).count();
        // Hunks that are carried across the base's own changes are estimates.
        assert!(wrong <= if forks[1] == 1 { 4 } else { 0 }, "{wrong} verdicts are wrong with forks {forks:?}");
        assert!((30..170).contains(&real), "{real} conflicts say little");
        assert!(outcomes.iter().all(|one| matches!(one.verdict, Some(Verdict::Conflict | Verdict::SameFile))));
    }
}

#[test]
fn lines_conflict_when_they_touch_and_are_given_in_our_version() {
    for (theirs, expected) in [
        ((10, "theirs\n"), "f SameLines [[12, 13]]"),
        ((11, "theirs\n"), "f SameLines [[12, 13]]"),
        ((12, "theirs\n"), "f OtherLines []"),
        ((10, "ours\ntoo\n"), "f OtherLines []"),
    ] {
        let clones = Clones::new();
        clones.ours.write("f", &numbered(&[(1, "a\nb\nc\n"), (10, "ours\ntoo\n")]));
        clones.theirs.write("f", &numbered(&[theirs]));
        clones.assert(expected);
    }
}

#[test]
fn deletions_renames_and_additions_count() {
    let edit = r"sed -i.old 's/line 5$/five/'";
    for (ours, theirs, expected) in [
        ("rm f", &*format!("{edit} f; rm f.old"), "f DeletedHere []"),
        (&format!("{edit} f; rm f.old"), "git rm -q f; git commit -qm gone", "f DeletedThere [[5, 5]]"),
        ("rm f", "rm f", "f SameChange []"),
        ("mv f g", "git mv f h", "g MovedApart []"),
        ("mv f g", "rm f", "g DeletedThere []"),
        ("git mv f g; git commit -qm moved", &format!("{edit} f; rm f.old"), "g OtherLines []"),
        ("git mv f g; git commit -qm moved; echo more >> g", "echo other >> f", "g SameLines [[21, 21]]"),
        ("echo a > new", "echo b > new", "new BothAdded [[1, 1]]"),
        ("echo a > new", "echo a > new", "new SameChange []"),
        ("printf 'a\\0' > new", "printf 'b\\0' > new", "new BothAdded []"),
        ("echo a > g", "mv f g", "g BothAdded [[1, 1]]"),
        ("echo a > x", "mkdir x; echo b > x/y", "x FileAndFolder [[1, 1]]"),
        ("chmod +x f", "echo more >> f", "f OtherLines []"),
        ("printf end >> f", "printf 'end\\n' >> f", "f SameLines [[21, 21]]"),
    ] {
        let clones = Clones::new();
        for (work, line) in [(&clones.ours, ours), (&clones.theirs, theirs)] {
            sh(work, line);
        }
        clones.assert(expected);
    }
}

#[test]
fn another_fork_is_unknown_until_it_is_fetched_and_is_then_mapped_through_the_base() {
    let clones = Clones::new();
    clones.origin.commit(&[("f", &numbered(&[(2, "a\nb\nc\nd\n")]))]);
    clones.origin.git("mv f moved");
    clones.origin.commit(&[("moved", &numbered(&[(2, "a\nb\nc\nd\n")]))]);
    clones.theirs.git("pull -q");
    clones.theirs.git("reset -q --hard HEAD~");
    clones.ours.write("f", &numbered(&[(10, "ours\n")]));
    // Their line 10 is our line 7.
    clones.theirs.write("f", &numbered(&[(2, "a\nb\nc\nd\n"), (7, "theirs\n")]));
    assert_eq!(shown(clones.findings()), "f OtherVersion []");

    clones.ours.git("fetch -q");
    assert_eq!(shown(clones.findings()), "f OtherLines []");

    clones.theirs.git("reset -q --hard origin/main");
    clones.theirs.write("moved", &numbered(&[(2, "a\nb\nc\nd\n"), (10, "theirs\n")]));
    clones.assert("f SameLines [[10, 10]]");
}

#[test]
fn the_base_is_compared_once_it_has_moved() {
    let clones = Clones::new();
    clones.ours.write("f", &numbered(&[(10, "ours\n")]));
    clones.ours.write("new", "ours\n");
    assert_eq!(clones.with_base(), (false, String::new()));

    clones.origin.commit(&[("f", &numbered(&[(2, "")]))]);
    clones.ours.git("fetch -q");
    assert_eq!(clones.with_base(), (true, "f OtherLines []".into()));

    clones.origin.commit(&[("f", &numbered(&[(2, ""), (9, "base\n")])), ("new", "base\n")]);
    clones.ours.git("fetch -q");
    assert_eq!(clones.with_base(), (true, "f SameLines [[10, 10]]; new BothAdded [[1, 1]]".into()));
}

#[test]
fn a_branch_that_is_stacked_on_another_does_not_conflict_with_what_it_inherited() {
    let clones = Clones::new();
    clones.theirs.commit(&[("f", &numbered(&[(10, "first\n")])), ("new", "first\n")]);
    clones.ours.git("pull -q ../theirs HEAD");
    clones.ours.write("f", &numbered(&[(10, "second\n")]));
    clones.ours.write("new", "second\n");
    assert_eq!(shown(clones.findings()), "f OtherLines []; new OtherLines []");

    clones.theirs.write("f", &numbered(&[(10, "first\n"), (15, "more\n")]));
    assert_eq!(
        clones.findings()[0].reason.verdict(),
        Verdict::Unknown,
        "their own change cannot be told from the shared one"
    );
    clones.theirs.commit(&[("f", &numbered(&[(10, "first\n"), (15, "more\n")]))]);
    clones.ours.git("fetch -q ../theirs");
    clones.assert("f OtherLines []; new OtherLines []");
}

#[test]
fn binary_and_large_files_are_unknown_and_merge_settings_are_followed() {
    let large = "a line of a large file\n".repeat(50_000);
    let attributes = "log merge=union\nlock merge=ours\n";
    let settings = "[land]\nunion = [\"news\"]\n";
    let files = [("binary", "\0\n1\n2\n3\n"), ("large", &large), ("lock", "1\n2\n3\n"), ("log", ""), ("news", "")];
    let clones = Clones::of(
        Dir::repository(),
        &[&files[..], &[(".gitattributes", attributes), (".mesh.toml", settings)]].concat(),
    );
    for (file, text) in files {
        clones.ours.write(file, &format!("ours\n{text}"));
        clones.theirs.write(file, &format!("{text}theirs\n"));
    }
    let expected = "binary NoLines []; large NoLines []; lock MergeDriver []; log Union []; news Union []";
    assert_eq!(shown(clones.findings()), expected);
}

#[test]
fn line_ends_odd_names_and_other_object_formats_change_nothing() {
    let crlf = |changed: &[(usize, &str)]| numbered(changed).replace('\n', "\r\n");
    for format in formats() {
        let before = crlf(&[]);
        let clones = Clones::of(Dir::repository_with(&[format]), &ODD_NAMES.map(|name| (name, before.as_str())));
        // Git leaves the line ends of a file that was committed with CRLF as they are.
        clones.ours.git("config core.autocrlf input");
        clones.ours.git("config core.safecrlf true");
        for name in ODD_NAMES {
            clones.ours.write(name, &crlf(&[(3, "ours\n")]));
            clones.theirs.write(name, &crlf(&[(if name == "line\nbreak" { 3 } else { 9 }, "theirs\n")]));
        }
        let findings = clones.findings();
        let conflicts: Vec<_> = findings.iter().filter(|one| one.reason.verdict() != Verdict::SameFile).collect();
        assert_eq!((findings.len(), conflicts.len(), &*conflicts[0].path), (ODD_NAMES.len(), 1, "line\nbreak"));
    }
}

#[test]
fn a_file_outside_a_sparse_checkout_is_not_taken_for_deleted_and_nothing_is_written_to_the_repository() {
    let clones = Clones::of(Dir::repository(), &[("away/f", &numbered(&[]))]);
    clones.ours.commit(&[("away/f", &numbered(&[(3, "ours\n")]))]);
    clones.ours.git("sparse-checkout set here");
    assert!(fs::metadata(clones.ours.path.join("away/f")).is_err());
    clones.ours.write("new", "uncommitted\n");
    clones.theirs.write("away/f", &numbered(&[(9, "theirs\n")]));

    let before = clones.ours.git_files();
    assert_eq!(shown(clones.findings()), "away/f OtherLines []");
    assert_eq!(clones.ours.git_files(), before);
}

/// Ours is stacked on a commit of theirs, which changed line 5 of `f` and added `new`.
fn stacked() -> Clones {
    let clones = Clones::new();
    clones.theirs.commit(&[("f", &numbered(&[(5, "shared\n")])), ("new", "shared\n")]);
    clones.ours.git("pull -q ../theirs HEAD");
    clones
}

#[test]
fn undoing_a_shared_commit_conflicts_with_building_on_it() {
    let clones = stacked();
    sh(&clones.theirs, "git revert --no-edit HEAD");
    clones.ours.write("f", &numbered(&[(5, "further\n")]));
    clones.ours.write("new", "further\n");
    clones.assert("f SameLines [[5, 5]]; new DeletedThere [[1, 1]]");
}

#[test]
fn what_both_have_merged_or_inherited_long_ago_is_no_conflict() {
    let clones = stacked();
    clones.origin.commit(&[("g", &numbered(&[]))]);
    for (work, line) in [(&clones.ours, 3), (&clones.theirs, 12)] {
        work.git("pull -q --no-rebase --no-edit origin main");
        work.commit(&[("g", &numbered(&[(line, "changed\n")]))]);
    }
    clones.ours.git("fetch -q ../theirs");
    clones.assert("f SameChange []; g OtherLines []; new SameChange []");

    let clones = stacked();
    clones.ours.commit(&[("new", "further\n")]);
    sh(&clones.ours, "for n in $(seq 40); do git commit -q --allow-empty -m $n; done");
    clones.assert("f SameChange []; new OtherLines []");

    // Their commit has landed, and they have yet to fetch that.
    let clones = Clones::new();
    clones.theirs.commit(&[("f", &numbered(&[(5, "landed\n")]))]);
    clones.origin.git("pull -q ../theirs HEAD");
    clones.ours.git("pull -q");
    clones.ours.write("f", &numbered(&[(5, "further\n")]));
    clones.assert("f OtherLines []");
}

#[test]
fn a_merge_brings_none_of_the_bases_lines_and_a_rebase_hides_none_of_its_own() {
    let clones = Clones::new();
    clones.theirs.commit(&[("f", &numbered(&[(5, "theirs\n")]))]);
    clones.origin.commit(&[("f", &numbered(&[(15, "base\n")]))]);
    clones.ours.git("pull -q");
    clones.ours.write("f", &numbered(&[(15, "ours\n")]));
    clones.theirs.git("pull -q --no-rebase --no-commit");
    clones.assert("f OtherLines []");

    let clones = Clones::new();
    clones.origin.commit(&[("README", "base\n")]);
    clones.theirs.commit(&[("README", "theirs\n")]);
    clones.theirs.commit(&[("f", &numbered(&[(5, "theirs\n")]))]);
    assert!(!clones.theirs.try_git("pull -q --rebase").status.success());
    clones.ours.write("f", &numbered(&[(5, "ours\n")]));
    assert_eq!(shown(clones.findings()), "f NoLines []");
}

#[test]
fn a_rename_that_cannot_be_followed_is_unknown() {
    let clones = Clones::new();
    sh(&clones.origin, "git mv f moved; git commit -qm moved");
    sh(&clones.theirs, "git pull -q; echo theirs >> moved");
    sh(&clones.ours, "echo ours >> f");
    assert_eq!(shown(clones.findings()), "f OtherVersion []");

    let clones = Clones::of(Dir::repository(), &[("large", &"a line of a large file\n".repeat(50_000))]);
    sh(&clones.ours, "git rm -q large");
    sh(&clones.theirs, "git mv large moved");
    assert_eq!(shown(clones.findings()), "large NoLines []");

    let origin = Dir::repository();
    origin.commit(&[("f", &numbered(&[])), ("g", &numbered(&[]).to_uppercase())]);
    origin.git("config uploadpack.allowFilter true");
    let ours = origin.clone_as("ours", &["--filter=blob:none"]);
    sh(&origin, "git mv g h; echo base >> h; echo base >> f; git commit -qam moved");
    sh(&ours, "git fetch -q; echo ours >> f");
    assert_eq!(Clones { theirs: origin.clone(), origin, ours }.with_base(), (true, "f NoLines []".into()));
}

#[test]
fn a_file_that_is_back_as_it_was_meets_nobody_and_no_union_merges_binary_files() {
    let clones = Clones::of(Dir::repository(), &[("f", &numbered(&[])), (".gitattributes", "* merge=union\n")]);
    sh(&clones.theirs, "echo theirs >> f; git commit -qam more; git checkout -q origin/main -- f; printf 'a\\0' > new");
    sh(&clones.ours, "echo ours >> f; printf 'b\\0' > new");
    clones.assert("new BothAdded []");
}
