use mesh_core::target::Target;
use mesh_git::{Additions, Config};

use crate::support::{Dir, formats};

#[test]
fn what_branches_add_is_known_without_git_until_any_of_them_moves() {
    for format in formats() {
        let work = Dir::repository_with(&[format]);
        work.commit(&[("old/a.rs", "a")]);
        let config = Config::default();
        let refresh = || Additions::refresh(&work.repo(), &config, &work.cache()).unwrap();
        let includes = |path: Target| {
            Additions::remembered(&work.repo_without_git(), &config, &work.cache()).map(|all| all.may_include(&path))
        };
        work.branch("team/deep/topic", &[("New/deep/b.rs", "b"), ("old/a.rs", "edited")]);
        let later = work.branch("later", &[("c.rs", "c")]);
        work.git("branch -q -D later");
        assert_eq!(includes(Target::file("c.rs")), None, "{format}");
        refresh();
        let asked =
            [Target::file("new/deep/B.rs"), Target::folder("new"), Target::file("old/a.rs"), Target::file("c.rs")];
        assert_eq!(asked.map(includes), [true, true, false, false].map(Some), "{format}");

        for change in [format!("update-ref refs/heads/team/deep/topic {later}"), "pack-refs --all".into()] {
            work.git(&change);
            assert_eq!(includes(Target::file("c.rs")), None, "{format}: {change}");
            refresh();
            assert_eq!(includes(Target::file("c.rs")), Some(true), "{format}: {change}");
        }
    }
}

#[test]
fn after_a_branch_has_moved_only_that_one_is_asked() {
    let work = Dir::repository();
    let config = Config::default();
    work.branch("old", &[("known.rs", "a")]);
    Additions::refresh(&work.repo(), &config, &work.cache()).unwrap();
    let kept = |repo: mesh_git::Repo, path: &str| {
        !Additions::sift(&repo, &config, &work.cache(), vec![Target::file(path)]).is_empty()
    };

    work.git("branch twin old");
    work.commit(&[("own.rs", "a")]);
    assert_eq!(["known.rs", "other.rs"].map(|path| kept(work.repo_without_git(), path)), [true, false]);

    work.branch("team/new", &[("src/Added.rs", "a")]);
    assert_eq!(["src/added.rs", "other.rs"].map(|path| kept(work.repo(), path)), [true, false]);
    assert!(kept(work.repo_without_git(), "other.rs"), "what cannot be asked is not ruled out");
}
