use std::fs;
use std::path::{Path, PathBuf};

use mesh_git::footprint::{self, FootprintReader, MOST_TARGETS, RECENT, Signal};

use crate::support::{Dir, LINES, ODD_NAMES, formats, paths};

fn reader(work: &Dir) -> FootprintReader {
    FootprintReader::new(work.repo(), Some(work.cache()))
}

fn read(work: &Dir) -> Vec<String> {
    paths(&reader(work).read().unwrap().paths).into_iter().map(str::to_owned).collect()
}

#[test]
fn a_footprint_holds_every_unlanded_change_and_nothing_ignored() {
    let work = Dir::with_origin();
    work.commit(&[(".gitignore", "*.log"), ("edited", "1"), ("from", "x")]);
    work.git("push -q");
    work.git("switch -q -c topic");
    work.commit(&[("pushed", "")]);
    work.git("push -q origin topic");
    work.commit(&[("committed", "")]);
    work.git("mv from to");
    work.git("worktree add -q nested/tree");
    for file in ["edited", "new/untracked", "build.log"] {
        work.write(file, "2");
    }
    let before = work.git_files();
    assert_eq!(read(&work), ["committed", "edited", "from", "new/untracked", "pushed", "to"]);
    assert_eq!(reader(&work).read().unwrap().branch.as_deref(), Some("topic"));
    assert_eq!(work.git_files(), before);
    work.write(".mesh.toml", "footprints = false");
    assert!(read(&work).is_empty());
}

#[test]
fn a_footprint_ends_when_it_lands_by_merge_squash_or_rebase() {
    for land in ["merge -q --no-ff topic", "merge -q --squash topic", "cherry-pick topic"] {
        let work = Dir::repository();
        work.commit(&[("both", LINES)]);
        let topic = work.worktree("topic");
        topic.commit(&[("new", "new"), ("both", &LINES.replace("first", "topic"))]);
        work.commit(&[("both", &LINES.replace("last", "base"))]);
        let mut reader = reader(&topic);
        assert_eq!(paths(&reader.read().unwrap().paths), ["both", "new"]);
        work.git(land);
        work.commit(&[]);
        work.commit(&[("new", "edited since")]);
        assert_eq!(reader.read().unwrap().paths, [], "{land}");
    }
}

#[test]
fn an_open_merge_of_the_base_adds_only_its_conflicts() {
    let work = Dir::repository();
    let topic = work.worktree("topic");
    topic.commit(&[("README", "topic")]);
    work.commit(&[("README", "base"), ("theirs", "")]);
    assert!(!topic.try_git("merge main").status.success());
    assert_eq!(read(&topic), ["README"]);
}

#[test]
fn a_refresh_follows_edits_reverts_and_commits() {
    let work = Dir::with_origin();
    let mut reader = reader(&work);
    let mut refresh = |changed: &[&str]| {
        let found = reader.refresh(&changed.iter().map(|path| work.path.join(path)).collect::<Vec<_>>()).unwrap();
        paths(&found.paths).join(" ")
    };
    assert_eq!(refresh(&[]), "");
    work.write("README", "edited");
    work.write("dir/a", "");
    assert_eq!(refresh(&["README"]), "README");
    assert_eq!(refresh(&["dir"]), "dir/a README");
    work.write("README", "start\n");
    fs::remove_dir_all(work.path.join("dir")).unwrap();
    assert_eq!(refresh(&["README", "dir"]), "");
    work.commit(&[("committed", "")]);
    assert_eq!(refresh(&["README"]), "committed");
}

#[test]
fn a_huge_set_folds_into_folders_while_a_few_edits_stay_exact() {
    let work = Dir::repository();
    (0..1_200).for_each(|n| work.write(&format!("deps/p{}/{n}.js", n % 600), ""));
    ["src/a.rs", "src/deep/b.rs"].iter().for_each(|file| work.write(file, ""));
    assert_eq!(read(&work), ["deps/", "src/a.rs", "src/deep/b.rs"]);
    (0..MOST_TARGETS).for_each(|n| work.write(&format!("{n}.txt"), ""));
    assert_eq!(read(&work), ["."]);
}

#[test]
fn odd_names_submodules_shallow_clones_and_unborn_branches_have_footprints() {
    let work = Dir::repository();
    work.commit(&[]);
    let shallow = work.clone_as("shallow", &["--depth=1"]);
    shallow.commit(&ODD_NAMES.map(|name| (name, "")));
    assert_eq!(read(&shallow), ODD_NAMES);

    work.git("-c protocol.file.allow=always submodule add -q ../shallow lib");
    work.commit(&[]);
    let lib = work.beside("work/lib");
    lib.write("inside", "");
    assert_eq!((read(&work), read(&lib)), (vec![], vec!["inside".to_owned()]));
    lib.commit(&[]);
    assert_eq!(read(&work), ["lib"]);

    work.git("init -q ../empty");
    work.write("../empty/first", "");
    assert_eq!(read(&work.beside("empty")), ["first"]);
}

#[test]
fn a_worktree_that_is_gone_is_an_error_rather_than_empty() {
    let work = Dir::repository();
    let mut reader = reader(&work);
    fs::remove_dir_all(&work.path).unwrap();
    assert!(reader.read().unwrap_err().cannot_see());
}

#[test]
fn recent_branches_that_are_not_checked_out_keep_their_footprints() {
    let work = Dir::repository();
    work.branch("parked", &[("a", "")]);
    work.branch("landed", &[("b", "")]);
    work.old_branch("forgotten", &[("c", "")]);
    work.worktree("active").commit(&[("d", "")]);
    work.squash("landed");
    let found = footprint::branch_footprints(&work.repo(), Some(&work.cache()), RECENT).unwrap();
    assert_eq!(
        found.iter().map(|f| (f.branch.as_deref().unwrap(), paths(&f.paths))).collect::<Vec<_>>(),
        [("parked", vec!["a"])]
    );
}

#[test]
fn only_folders_that_are_not_ignored_are_watched() {
    let work = Dir::repository();
    work.commit(&[(".gitignore", "target/\n*.log"), ("src/a", "")]);
    ["target/debug/x", "logs/a.log", "new/target/x", "new/deep/x"].iter().for_each(|file| work.write(file, ""));
    work.git("worktree add -q src/nested");
    let beneath = |top: &str| -> Vec<PathBuf> {
        let mut folders = Vec::new();
        let visit = |folder: &Path| {
            folders.push(folder.to_owned());
            Ok(())
        };
        footprint::each_unignored_folder(&work.repo(), Path::new(top), visit).unwrap();
        folders.sort();
        folders.iter().map(|folder| folder.strip_prefix(&work.path).unwrap().to_owned()).collect()
    };
    assert_eq!(beneath(""), ["", "logs", "new", "new/deep", "src"].map(PathBuf::from));
    assert_eq!(beneath("new"), ["new", "new/deep"].map(PathBuf::from));
    assert!(["target", "target/debug", "new/target", "src/nested", "gone"].iter().all(|top| beneath(top).is_empty()));
}

#[test]
fn the_files_that_git_commands_write_are_watched_and_understood() {
    for format in formats() {
        let work = Dir::repository_with(&[format]);
        let (repo, topic) = (work.repo(), work.worktree("topic"));
        let signals_of = |checkout: &Dir, command: &str| -> Vec<Signal> {
            let (before, watches) = (work.git_files(), footprint::git_watches(&repo));
            checkout.git(command);
            let written = work.git_files().into_iter().filter(|file| !before.contains(file)).map(|file| file.0);
            let is_watched = |path: &PathBuf| {
                watches.iter().any(|w| path.parent() == Some(&w.folder) || (w.recursive && path.starts_with(&w.folder)))
            };
            written.filter(is_watched).filter_map(|path| footprint::signal(&repo, &path)).collect()
        };
        assert!(signals_of(&topic, "commit -q --allow-empty -m x").contains(&Signal::Refs));
        assert!(
            signals_of(&topic, "switch -q --detach").contains(&Signal::Checkout(topic.repo().git_dir().to_owned()))
        );
        assert!(signals_of(&work, "worktree add -q ../more").contains(&Signal::Worktrees));
        assert_eq!(signals_of(&work, "repack -q"), []);
    }
}

#[test]
fn with_a_large_index_a_refresh_finds_what_a_whole_reading_does() {
    let work = Dir::repository();
    let tracked = ["plain", "staged", "hidden/assumed", "hidden/skipped", "gone/a", "uncached", "logs/kept"];
    work.commit(&tracked.map(|file| (file, "one\n")));
    work.commit(&[(".gitignore", "logs/\n*.tmp\n")]);
    work.enlarge_index();
    work.write("staged", "two\n");
    work.write("intended", "");
    for line in ["add staged", "add -N intended", "rm -q --cached uncached"] {
        work.git(line);
    }
    work.git("update-index --assume-unchanged hidden/assumed");
    work.git("update-index --skip-worktree hidden/skipped");

    let mut following = reader(&work);
    following.read().unwrap();
    for (change, changed) in [
        ("echo two > plain", "plain"),
        ("echo one > plain", "plain"),
        ("chmod +x plain", "plain"),
        ("echo one > staged", "staged"),
        ("rm intended", "intended"),
        ("rm uncached", "uncached"),
        ("echo two > hidden/assumed", "hidden/assumed"),
        ("echo two > hidden/skipped", "hidden/skipped"),
        ("rm -r hidden", "hidden"),
        ("rm -r gone", "gone"),
        ("mkdir -p new/deep; touch new/deep/a new/b.tmp", "new"),
        ("touch fresh", "fresh"),
        ("rm fresh", "fresh"),
        ("touch scratch.tmp", "scratch.tmp"),
        ("rm logs/kept", "logs/kept"),
        ("touch logs/new", "logs/new"),
        ("echo two > logs/kept", "logs/kept"),
        ("rm plain; mkdir plain; touch plain/inner", "plain"),
    ] {
        assert!(work.command("sh").args(["-ec", change]).status().unwrap().success());
        let refreshed = following.refresh(&[work.path.join(changed)]).unwrap();
        assert_eq!(paths(&refreshed.paths), read(&work), "{change}");
    }
}
