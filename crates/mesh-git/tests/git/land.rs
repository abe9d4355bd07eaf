use std::fs;

use mesh_git::land::{LandOptions, Landing, Merge, Plan, Published};

use crate::support::{Dir, formats};

fn plan(work: &Dir, branch: &str) -> Plan {
    let options =
        LandOptions { branch: Some(branch.into()), base: None, scratch_in: Some(work.beside("scratch").path) };
    Plan::new(&work.repo(), &options).unwrap()
}

fn ready(plan: &Plan) -> Landing<'_> {
    plan.fetch().unwrap();
    match plan.merge().unwrap() {
        Merge::Ready(landing) => landing,
        other => panic!("{other:?}"),
    }
}

fn assert_no_scratch(work: &Dir) {
    assert_eq!(fs::read_dir(work.beside("scratch").path).unwrap().count(), 0);
    assert!(!work.git("worktree list").contains("meshctl-land"));
}

/// Pushes a commit to the remote's `main` from another clone.
fn someone_pushes(work: &Dir, file: &str) -> String {
    let other = work.beside("origin.git").clone_as(&format!("clone-{file}"), &[]);
    let commit = other.commit(&[(file, "theirs")]);
    other.git("push -q");
    commit
}

#[test]
fn a_branch_is_merged_with_what_was_fetched_and_pushed_without_touching_the_checkout() {
    let work = Dir::with_origin();
    work.git("switch -q -c topic");
    let tip = work.commit(&[("ours", "")]);
    work.write("README", "uncommitted");
    someone_pushes(&work, "theirs");
    let plan = plan(&work, "HEAD");
    let landing = ready(&plan);
    assert!(landing.folder().join("ours").exists() && landing.folder().join("theirs").exists());
    assert_eq!(mesh_git::worktrees(&work.repo()).unwrap().len(), 1);
    let commit = landing.commit;
    assert_eq!(landing.publish().unwrap(), Published::Landed { commit, remote: Some("origin".into()) });
    assert_eq!(work.beside("origin.git").git("log -1 --format=%H,%s main"), format!("{commit},Merge branch 'topic'"));
    assert_eq!((work.git("rev-parse HEAD"), work.read("README")), (tip, "uncommitted".to_owned()));
    assert!(matches!(plan.merge().unwrap(), Merge::AlreadyLanded { .. }));
    assert_no_scratch(&work);
}

#[test]
fn a_conflict_lists_its_files_and_changes_nothing() {
    let work = Dir::repository();
    work.branch("topic", &[("README", "theirs"), ("odd \"name\"", "1"), ("fine", "")]);
    work.commit(&[("README", "ours"), ("odd \"name\"", "2")]);
    let refs = work.git("show-ref");
    assert!(
        matches!(plan(&work, "topic").merge().unwrap(), Merge::Conflict { files } if files == ["README", "odd \"name\""])
    );
    assert_eq!((work.git("show-ref"), work.git("status --porcelain")), (refs, String::new()));
    assert_no_scratch(&work);
}

#[test]
fn a_squashed_branch_has_already_landed_and_an_unrelated_one_cannot() {
    let work = Dir::repository();
    work.branch("topic", &[("a", "")]);
    work.squash("topic");
    assert!(matches!(plan(&work, "topic").merge().unwrap(), Merge::AlreadyLanded { .. }));
    work.git("switch -q --orphan pages");
    work.commit(&[("b", "")]);
    work.git("switch -q main");
    assert_eq!(plan(&work, "pages").merge().unwrap_err().code(), "merge_failed");
    assert_no_scratch(&work);
}

#[test]
fn a_remote_that_moved_forwards_or_backwards_is_never_overwritten() {
    let work = Dir::with_origin();
    let (origin, start) = (work.beside("origin.git"), work.git("rev-parse HEAD"));
    work.branch("topic", &[("a", "")]);
    let plan = plan(&work, "topic");
    let landing = ready(&plan);
    let theirs = someone_pushes(&work, "b");
    assert_eq!((landing.publish().unwrap(), origin.git("rev-parse main")), (Published::BaseMoved, theirs));
    let landing = ready(&plan);
    origin.git(&format!("update-ref refs/heads/main {start}"));
    assert_eq!((landing.publish().unwrap(), origin.git("rev-parse main")), (Published::BaseMoved, start));
}

#[test]
fn a_remote_that_refuses_is_quoted() {
    let work = Dir::with_origin();
    work.branch("topic", &[("a", "")]);
    work.script("../origin.git/hooks/pre-receive", "echo main is protected >&2; exit 1");
    assert!(ready(&plan(&work, "topic")).publish().unwrap_err().to_string().contains("main is protected"));
    assert_no_scratch(&work);
}

#[test]
fn a_local_base_with_an_upstream_is_pushed_and_follows() {
    let work = Dir::with_origin();
    let tip = work.branch("topic", &[("a", "")]);
    work.write(".mesh.toml", "base = \"main\"");
    ready(&plan(&work, "topic")).publish().unwrap();
    assert_eq!((work.beside("origin.git").git("rev-parse main"), work.git("rev-parse main")), (tip.clone(), tip));
}

#[test]
fn with_no_remote_the_base_advances_with_its_checkout_unless_changes_are_in_the_way() {
    let work = Dir::repository();
    let (start, topic) = (work.git("rev-parse HEAD"), work.worktree("topic"));
    let tip = topic.commit(&[("a", "landed")]);
    work.git("config merge.autoStash true");
    work.write("a", "precious");
    work.write("README", "unrelated edit");
    let plan = plan(&topic, "topic");
    assert_eq!(ready(&plan).publish().unwrap_err().code(), "checkout_in_the_way");
    assert_eq!((work.git("rev-parse main"), work.read("a")), (start, "precious".to_owned()));
    fs::remove_file(work.path.join("a")).unwrap();
    assert!(matches!(ready(&plan).publish().unwrap(), Published::Landed { remote: None, .. }));
    assert_eq!((work.git("rev-parse main"), work.git("status --porcelain")), (tip, " M README".to_owned()));
}

#[test]
fn a_local_base_that_is_not_checked_out_advances_only_from_where_it_stood() {
    let work = Dir::repository_with(&[formats().pop().unwrap()]);
    work.write(".mesh.toml", "base = \"main\"");
    let other = work.branch("other", &[("b", "")]);
    work.git("switch -q -c topic");
    work.commit(&[("a", "")]);
    let plan = plan(&work, "topic");
    let landing = ready(&plan);
    work.git("branch -f main other");
    assert_eq!((landing.publish().unwrap(), work.git("rev-parse main")), (Published::BaseMoved, other));
    ready(&plan).publish().unwrap();
    assert_eq!(work.git("ls-tree --name-only main"), "README\na\nb");
}

#[test]
fn leftovers_of_a_killed_landing_are_removed_but_live_ones_and_lookalikes_stay() {
    let work = Dir::repository();
    work.branch("topic", &[("a", "")]);
    let plan = plan(&work, "topic");
    let live = ready(&plan);
    let lookalike = work.worktree("meshctl-land-mine");
    let killed = work.beside("scratch/meshctl-land-killed").path;
    work.run(&[
        "worktree",
        "add",
        "-q",
        "--detach",
        "--lock",
        "--reason",
        "scratch worktree of meshctl land",
        killed.to_str().unwrap(),
    ]);
    drop(ready(&plan));
    assert_eq!((killed.exists(), live.folder().exists(), lookalike.path.exists()), (false, true, true));
    assert_eq!(work.git("worktree list").lines().count(), 3);
}

#[test]
fn a_branch_that_is_taken_for_the_base_is_not_called_landed() {
    let work = Dir::repository();
    work.git("switch -q -c topic");
    work.commit(&[("a", "")]);
    assert_eq!(Plan::new(&work.repo(), &LandOptions::default()).unwrap_err().code(), "branch_is_the_base");
}

#[test]
fn a_push_that_arrives_but_is_reported_as_failed_has_landed() {
    let work = Dir::with_origin();
    let tip = work.branch("topic", &[("a", "")]);
    work.script("../receive", "git receive-pack \"$@\"; exit 1");
    work.git(&format!("config remote.origin.receivepack {}", work.beside("receive").path.display()));

    assert!(matches!(ready(&plan(&work, "topic")).publish().unwrap(), Published::Landed { .. }));
    assert_eq!(work.beside("origin.git").git("rev-parse main"), tip);
}
