use mesh_core::bulletin::{Footprint, Record};
use mesh_core::codec;
use mesh_core::conflict::{Changes, FileChange, Hunk, MOST_HUNKS, Reason, Side, compare, reached_by_edit};
use mesh_core::session::Place;
use mesh_core::target::Target;
use mesh_core::time::WallTime;

fn edited(version: &str, hunks: Vec<Hunk>) -> FileChange {
    FileChange { before: Some("base".into()), after: Some(version.into()), moved_to: None, hunks: Some(hunks) }
}

fn changes<const N: usize>(files: [(&str, FileChange); N]) -> Changes {
    Changes { files: files.into_iter().map(|(path, file)| (path.to_owned(), file)).collect(), ..Changes::default() }
}

fn reasons(ours: &Side, theirs: &Side) -> Vec<(String, Reason)> {
    compare(ours, theirs).into_iter().map(|finding| (finding.path, finding.reason)).collect()
}

#[test]
fn a_path_without_lines_is_unknown_also_inside_a_folder_that_stands_for_many() {
    let added = FileChange { before: None, ..edited("ours", vec![Hunk::new(0, 0, b"a\n")]) };
    let ours = changes([
        ("a", edited("ours", vec![])),
        ("big/b", edited("ours", vec![])),
        ("c", added),
        ("d", edited("ours", vec![])),
    ]);
    let ours = Side::new(ours, ["a", "big/b", "c", "d"]);
    let theirs = Side::new(Changes::default(), ["a", "big/", "c/inner", "dd"]);
    assert_eq!(reasons(&ours, &theirs), ["a", "big/b", "c"].map(|path| (path.to_owned(), Reason::NoLines)));
    assert_eq!(reasons(&theirs, &ours), ["a", "big/b"].map(|path| (path.to_owned(), Reason::NoLines)));
}

#[test]
fn past_the_limit_only_the_files_with_the_most_hunks_lose_theirs() {
    let hunks = |count: usize| (0..count as u32).map(|number| Hunk::new(number * 3, 1, b"x\n")).collect();
    let files = [("few", 10), ("many", MOST_HUNKS - 20), ("most", MOST_HUNKS - 10)];
    let bounded = changes(files.map(|(path, count)| (path, edited("new", hunks(count))))).bounded();
    assert_eq!(Vec::from_iter(bounded.files.values().map(|file| file.hunks.is_some())), [true, true, false]);
}

#[test]
fn a_peers_wild_numbers_overflow_nothing() {
    let wild = vec![Hunk { start: u32::MAX, removed: u32::MAX, added: u32::MAX, hash: None }; 3];
    let side = |version| Side::new(changes([("f", edited(version, wild.clone()))]), ["f"]);
    let moved = side("ours")
        .after(&side("base").changes.files, |_, after| (after.as_deref() == Some("base")).then(|| wild.clone()));
    assert_eq!(reasons(&moved, &side("theirs")), [("f".to_owned(), Reason::SameLines)]);
    assert_eq!(reached_by_edit(&wild, &[], &wild).len(), 3);
}

#[test]
fn an_edit_meets_their_hunk_where_our_own_changes_have_moved_it() {
    let theirs = [Hunk::new(9, 2, b"theirs\n")];
    let drift = [Hunk::new(0, 0, b"1\n2\n3\n"), Hunk::new(20, 5, b"")];
    let reached = |start| {
        Vec::from_iter(
            reached_by_edit(&theirs, &drift, &[Hunk::new(start, 1, b"ours\n")]).into_iter().map(|(_, lines)| lines),
        )
    };
    assert_eq!([10, 11, 14, 15].map(reached), [vec![], vec![[13, 14]], vec![[13, 14]], vec![]]);
}

#[test]
fn a_footprint_without_lines_is_gossiped_as_the_first_release_wrote_it() {
    let footprint = Footprint {
        place: Place::default(),
        paths: vec![Target::file("f")],
        editors: Default::default(),
        unreadable: None,
        changed: WallTime(0),
        lines: Changes::default(),
    };
    let bytes = codec::encode(&Record::Footprint(footprint.clone()));
    assert!(!bytes.windows(5).any(|window| window == b"lines"));
    assert_eq!(Record::decode("footprint/f", &bytes), Some(Record::Footprint(footprint)));
}
