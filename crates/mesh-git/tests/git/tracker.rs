use std::fs;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use mesh_git::footprint::{Entry, Survey, Tracker};

use crate::support::{Dir, formats, paths};

const TIMEOUT: Duration = Duration::from_secs(60);

struct Tracked {
    tracker: Tracker,
    surveys: Receiver<Survey>,
}

impl Tracked {
    fn new(work: &Dir) -> Self {
        let (sender, surveys) = channel();
        let tracker = Tracker::start(work.cache(), move |survey| drop(sender.send(survey))).unwrap();
        tracker.track_repo(work.repo());
        Self { tracker, surveys }
    }

    /// Waits for a survey that reads as `expected`, and returns it along with how those before it read.
    #[track_caller]
    fn until(&self, expected: &str) -> (Survey, Vec<String>) {
        let (deadline, mut seen) = (Instant::now() + TIMEOUT, Vec::new());
        loop {
            let Ok(survey) = self.surveys.recv_timeout(deadline.saturating_duration_since(Instant::now())) else {
                panic!("no survey read {expected:?}; there came {seen:#?}");
            };
            let text = survey.entries.iter().map(describe).collect::<Vec<_>>().join(" | ");
            if text == expected {
                return (survey, seen);
            }
            seen.push(text);
        }
    }
}

/// `FOLDER:BRANCH PATH...`, and `?` if it is unreadable.
fn describe(entry: &Entry) -> String {
    let folder = entry.checkout.as_ref().map_or("", |root| root.file_name().unwrap().to_str().unwrap());
    let place = format!("{folder}:{}", entry.branch.as_deref().unwrap_or_default());
    [vec![&*place], paths(&entry.paths), entry.unreadable.iter().map(|_| "?").collect()].concat().join(" ")
}

#[test]
fn a_change_is_followed_from_the_first_edit_until_it_lands() {
    for format in formats() {
        let work = Dir::repository_with(&[format]);
        let topic = work.worktree("topic");
        let tracked = Tracked::new(&topic);
        let (first, _) = tracked.until("work:main | topic:topic");
        assert_eq!((first.clone, first.repo_id), (work.path.join(".git"), work.git("rev-parse HEAD")));
        topic.write("README", "edited");
        tracked.until("work:main | topic:topic README");
        topic.git("restore README");
        tracked.until("work:main | topic:topic");
        topic.commit(&[("new/deep/file", "")]);
        tracked.until("work:main | topic:topic new/deep/file");
        topic.git("switch -q -c next main");
        tracked.until("work:main | topic:next | :topic new/deep/file");
        work.squash("topic");
        tracked.until("work:main | topic:next");
    }
}

#[test]
fn folders_that_appear_move_return_or_stop_being_ignored_are_watched() {
    let work = Dir::repository();
    work.commit(&[(".gitignore", "out/")]);
    work.write("out/deep/a", "");
    let tracked = Tracked::new(&work);
    tracked.until("work:main");
    work.write("one/two/a", "");
    tracked.until("work:main one/two/a");
    fs::rename(work.path.join("one"), work.path.join("uno")).unwrap();
    tracked.until("work:main uno/two/a");
    fs::remove_dir_all(work.path.join("uno")).unwrap();
    work.write("uno/two/b", "");
    tracked.until("work:main uno/two/b");
    work.write("uno/two/c", "");
    tracked.until("work:main uno/two/b uno/two/c");
    work.write(".git/info/exclude", "uno");
    tracked.until("work:main");
    work.write(".gitignore", "");
    tracked.until("work:main .gitignore out/deep/a");
    work.write("out/deep/b", "");
    tracked.until("work:main .gitignore out/deep/a out/deep/b");
}

#[test]
fn worktrees_that_come_and_go_are_followed_even_the_one_that_was_named() {
    let work = Dir::repository();
    let first = work.worktree("first");
    let tracked = Tracked::new(&first);
    tracked.until("work:main | first:first");
    work.git("worktree add -q trees/nested");
    let (_, before) = tracked.until("work:main | first:first | nested:nested");
    assert!(before.iter().all(|survey| !survey.contains("nested README")), "{before:?}");
    fs::remove_dir_all(&first.path).unwrap();
    tracked.until("work:main | nested:nested");
    work.write("trees/nested/a", "");
    tracked.until("work:main | nested:nested a");
    work.git("worktree move trees/nested ../moved");
    work.write("../moved/b", "");
    tracked.until("work:main | moved:nested a b");
    work.git("worktree remove --force ../moved");
    tracked.until("work:main");
    fs::remove_dir_all(&work.path).unwrap();
    tracked.until("");
}

#[test]
fn an_unreadable_worktree_keeps_its_last_paths_and_is_tried_again() {
    let work = Dir::repository();
    let usb = work.worktree("usb");
    work.git("worktree lock ../usb");
    usb.write("a", "");
    let tracked = Tracked::new(&work);
    tracked.until("work:main | usb:usb a");
    fs::rename(&usb.path, work.beside("away").path).unwrap();
    tracked.until("work:main | usb:usb a ?");
    work.write("../away/b", "");
    fs::rename(work.beside("away").path, &usb.path).unwrap();
    tracked.until("work:main | usb:usb a b");
    usb.write("c", "");
    tracked.until("work:main | usb:usb a b c");
}

#[test]
fn one_checkout_opts_the_whole_clone_out_and_back_in() {
    let work = Dir::repository();
    work.worktree("topic").commit(&[(".mesh.toml", "")]);
    work.write("src/a", "");
    let tracked = Tracked::new(&work);
    tracked.until("work:main src/a | topic:topic .mesh.toml");
    work.write(".mesh.toml", "footprints = false");
    tracked.until("");
    fs::remove_file(work.path.join(".mesh.toml")).unwrap();
    tracked.until("work:main src/a | topic:topic .mesh.toml");
    work.write("src/b", "");
    tracked.until("work:main src/a src/b | topic:topic .mesh.toml");
}

#[test]
fn an_edit_costs_one_git_process_and_ignored_files_and_our_own_reads_cost_none() {
    let work = Dir::repository();
    work.commit(&[(".gitignore", "target/\n*.log")]);
    work.worktree("other");
    work.write("target/debug/a", "");
    let log = work.beside("calls").path;
    work.script("../bin/git", &format!("echo >> {}\nPATH=${{PATH#*:}} exec git \"$@\"", log.display()));
    let tracked = Tracked::new(&work);
    tracked.until("work:main | other:other");
    work.write("server.log", "");
    work.write("a", "");
    tracked.until("work:main a | other:other");
    let calls = || fs::read_to_string(&log).unwrap().len();
    let before = calls();
    for round in 0..100 {
        ["target/debug/a", "server.log"].iter().for_each(|file| work.write(file, &round.to_string()));
    }
    tracked.tracker.track_repo(work.repo());
    fs::remove_file(work.path.join("a")).unwrap();
    tracked.until("work:main | other:other");
    assert_eq!(calls() - before, 1);
}

#[test]
fn a_path_in_no_checkout_gets_an_empty_survey_and_a_dropped_tracker_stops() {
    let work = Dir::repository();
    let tracked = Tracked::new(&work);
    tracked.until("work:main");
    tracked.tracker.track(&work.beside("gone").path);
    assert_eq!(tracked.until("").0.clone, work.beside("gone").path);
    drop(tracked.tracker);
    assert_eq!(tracked.surveys.recv_timeout(TIMEOUT), Err(RecvTimeoutError::Disconnected));
}
