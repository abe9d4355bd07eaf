use std::fs;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use mesh_git::footprint::{Entry, Survey, Tracker};

use crate::support::{Dir, LINES, formats, paths};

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

#[test]
fn a_footprints_lines_follow_each_save_a_rename_and_a_parked_branch() {
    let work = Dir::repository();
    work.commit(&[("a", LINES), ("b", LINES.to_uppercase().as_str())]);
    let topic = work.worktree("topic");
    let tracked = Tracked::new(&work);
    let reads = |expected: &str| {
        let mut seen = Vec::new();
        while seen.last().is_none_or(|last| last != expected) {
            let survey =
                tracked.surveys.recv_timeout(TIMEOUT).unwrap_or_else(|_| panic!("{expected} is not in {seen:#?}"));
            let files = survey.entries.iter().flat_map(|entry| &entry.lines.files).map(|(source, file)| {
                let starts: Vec<_> = file.hunks.iter().flatten().map(|hunk| hunk.start + 1).collect();
                format!("{source}>{} {starts:?}", file.after.as_ref().map_or("", |_| file.path(source)))
            });
            seen.push(files.collect::<Vec<_>>().join(", "));
        }
    };

    topic.write("a", &LINES.replace('3', "three"));
    reads("a>a [3]");
    topic.write("a", &LINES.replace('6', "sixth"));
    topic.write("b", &LINES.to_uppercase().replace('2', "two"));
    reads("a>a [6], b>b [2]");
    fs::remove_file(topic.path.join("a")).unwrap();
    reads("a> [], b>b [2]");
    topic.write("c", LINES);
    reads("a>c [], b>b [2]");
    topic.write("c", &LINES.replace('4', "four"));
    reads("a>c [4], b>b [2]");
    topic.git("restore a");
    reads("b>b [2], c>c [1]");

    topic.commit(&[("b", &LINES.to_uppercase().replace('5', "five"))]);
    topic.git("switch -q --detach main");
    reads("c>c [1], b>b [5]");
    work.write(".mesh.toml", "footprints = \"paths\"\n");
    reads("");
}

#[test]
fn every_write_between_two_marks_is_listed_at_once_and_no_other() {
    let work = Dir::repository();
    work.commit(&[("src/a", ""), ("src/b", ""), (".gitignore", "target/\nnested/\n")]);
    work.write("target/old", "");
    let tracked = Tracked::new(&work);
    tracked.until("work:main");

    work.write("src/before", "");
    let mark = tracked.tracker.mark(TIMEOUT);
    work.write("src/a", "changed");
    work.write("new/deep/file", "");
    work.write("target/ignored", "");
    fs::remove_file(work.path.join("src/b")).unwrap();
    work.git("worktree add -q nested/tree");

    let written = tracked.tracker.written_since(mark, &work.path, TIMEOUT);
    assert_eq!(
        (Vec::from_iter(written.files), written.is_complete),
        (["new/deep/file", "src/a", "src/b"].map(String::from).into(), true)
    );

    // The folder is not watched yet.
    work.write("fresh/before", "");
    std::thread::sleep(Duration::from_millis(50));
    let later = tracked.tracker.mark(TIMEOUT);
    work.write("fresh/after", "");
    assert_eq!(Vec::from_iter(tracked.tracker.written_since(later, &work.path, TIMEOUT).files), ["fresh/after"]);

    (0..1_100).for_each(|number| work.write(&format!("src/{number}"), ""));
    assert!(!tracked.tracker.written_since(mark, &work.path, TIMEOUT).is_complete);
}
#[test]
fn a_clone_whose_settings_are_faulty_from_the_start_is_unreadable_under_its_own_id() {
    let work = Dir::repository_with(&[]);
    work.write(".mesh.toml", "no_such_key = true\n");
    let (survey, _) = Tracked::new(&work).until("work:main ?");
    assert_eq!(survey.repo_id, work.git("rev-parse HEAD"));
}

#[test]
fn a_large_checkout_is_followed_with_its_lines_and_its_new_folders() {
    let work = Dir::repository();
    work.enlarge_index();
    let tracked = Tracked::new(&work);
    tracked.until("work:main");
    work.write("first", "");
    tracked.until("work:main first");

    work.write("README", "edited\n");
    let (survey, _) = tracked.until("work:main first README");
    assert!(survey.entries[0].lines.files.contains_key("README"));
    work.write("new/deep/a", "");
    tracked.until("work:main first new/deep/a README");
    work.write("new/deep/b", "");
    tracked.until("work:main first new/deep/a new/deep/b README");
}
