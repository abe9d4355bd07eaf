use std::fs;
use std::time::Duration;

use tempfile::TempDir;

use super::read;
use crate::tool::{Change, ToolCall};

/// A folder that holds `a.rs`, `b.rs`, `src/x.rs`, `src/deep/y.rs` and an empty `out/`.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        ["src/deep", "out"].iter().for_each(|inner| fs::create_dir_all(folder.path().join(inner)).unwrap());
        ["a.rs", "b.rs", "src/x.rs", "src/deep/y.rs"]
            .iter()
            .for_each(|file| fs::write(folder.path().join(file), "").unwrap());
        Self(folder)
    }

    fn read(&self, script: &str) -> ToolCall {
        read(script, self.0.path())
    }

    fn relative(&self, path: &std::path::Path) -> String {
        let whole: std::path::PathBuf = path.components().collect();
        whole.strip_prefix(self.0.path()).unwrap_or(&whole).display().to_string()
    }

    /// The written paths, sorted.
    fn writes(&self, script: &str) -> String {
        let mut paths: Vec<_> = self.read(script).writes.iter().map(|write| self.relative(&write.path)).collect();
        paths.sort();
        paths.join(" ")
    }

    #[track_caller]
    fn assert_writes(&self, cases: &[(&str, &str)]) {
        let wrong = cases.iter().map(|(script, expected)| (script, expected, self.writes(script)));
        let wrong: Vec<_> = wrong.filter(|(_, expected, found)| *expected != found).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    /// What the first written file would hold, if it held `before`.
    fn result(&self, script: &str, before: &str) -> Option<String> {
        self.read(script).writes[0].change.apply(before, Duration::from_secs(2))
    }
}

#[test]
fn redirections_write_their_files_wherever_they_stand() {
    Project::new().assert_writes(&[
        ("echo x > a.rs", "a.rs"),
        ("echo x>>a.rs 2>b.rs", "a.rs b.rs"),
        ("> a.rs", "a.rs"),
        (">a.rs echo x", "a.rs"),
        ("make &> a.rs", "a.rs"),
        ("make >| a.rs 2>&1", "a.rs"),
        ("echo x > a.rs y", "a.rs"),
        ("{ echo x; echo y; } > a.rs", "a.rs"),
        ("while read line; do echo $line; done < b.rs > a.rs", "a.rs"),
        ("cat > a.rs <<'EOF'\nrm b.rs > c\nEOF", "a.rs"),
        ("cat <<EOF > a.rs\ntext\nEOF\nrm b.rs", "a.rs b.rs"),
        ("cat <<EOF > a.rs && rm b.rs\ntext\nEOF", "a.rs b.rs"),
        ("cat <<EOF | tee a.rs\ntext\nEOF", "a.rs"),
        ("x=$(sort b.rs > a.rs)", "a.rs"),
        ("echo \"$(rm a.rs)\"", "a.rs"),
        ("make | tee >(sort > a.rs) b.rs", "a.rs b.rs"),
        ("! grep x b.rs > a.rs", "a.rs"),
    ]);
}

#[test]
fn reading_writes_nothing() {
    let readers = [
        "cat a.rs",
        "sed -n 1,5p a.rs",
        "sed -e s/i/j/ a.rs",
        "grep -i x a.rs | head",
        "wc -l < a.rs",
        "make > /dev/null 2>&1 >&2",
        "echo 'rm a.rs > b.rs'",
        "git commit -m \"mv a.rs b.rs\"",
        "git rm --cached a.rs",
        "git mv -n a.rs c.rs",
        "git diff a.rs",
        "perl -ne print a.rs",
        "command -v rm a.rs",
        "[[ a.rs > b.rs ]]",
        "echo $((1 > 2))",
        "clean() { rm a.rs; }",
        "# rm a.rs",
        "python3 - <<'EOF'\nrm a.rs\nx = 1 > 2\nEOF",
        "rm src",
        "install -d out",
    ];
    Project::new().assert_writes(&readers.map(|script| (script, "")));
}

#[test]
fn programs_write_their_operands() {
    Project::new().assert_writes(&[
        ("sed -i s/x/y/ a.rs b.rs", "a.rs b.rs"),
        ("sed -i.bak -e s/x/y/ -e 2d a.rs", "a.rs"),
        ("sed -Ei 's/x/y/' a.rs", "a.rs"),
        ("sed -i '' 's/x/y/' a.rs", "a.rs"),
        ("sed s/x/y/ --in-place=.old a.rs", "a.rs"),
        ("sed -i -f script.sed a.rs", "a.rs"),
        ("perl -pi -e 's/x/y/' a.rs", "a.rs"),
        ("perl -0pi.bak -e 's/x/y/' a.rs", "a.rs"),
        ("echo x | sudo -u me tee -a a.rs", "a.rs"),
        ("cp a.rs c.rs", "c.rs"),
        ("cp a.rs b.rs out", "out/a.rs out/b.rs"),
        ("cp -t out a.rs", "out/a.rs"),
        ("cp -r src out", "out/src/deep/y.rs out/src/x.rs"),
        ("cp -r src/. out", "out/deep/y.rs out/x.rs"),
        ("cp \"$(mktemp)\" a.rs", "a.rs"),
        ("mv a.rs out/", "a.rs out/a.rs"),
        ("git mv src lib", "lib/deep/y.rs lib/x.rs src/deep/y.rs src/x.rs"),
        ("/bin/rm -f -- a.rs", "a.rs"),
        ("rm -rf src", "src/deep/y.rs src/x.rs"),
        ("git -C src rm -q x.rs", "src/x.rs"),
        ("touch -d yesterday c.rs; truncate -s 0 a.rs; dd if=a.rs of=b.rs", "a.rs b.rs c.rs"),
        ("A=1 timeout 5 env -C src B=2 rm x.rs", "src/x.rs"),
        ("bash -lc 'cd src && rm x.rs'; rm a.rs", "a.rs src/x.rs"),
        ("sh <<'EOF'\nrm a.rs\nEOF", "a.rs"),
        ("apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a.rs\n*** Move to: c.rs\n@@\n-x\n+y\n*** End Patch\nEOF", "a.rs c.rs"),
        ("cd src && apply_patch '*** Begin Patch\n*** Delete File: x.rs\n*** End Patch'", "src/x.rs"),
    ]);
}

#[test]
fn paths_follow_cd_quotes_variables_and_globs() {
    Project::new().assert_writes(&[
        ("cd src && echo x > x.rs", "src/x.rs"),
        ("cd src; cd deep || exit; rm y.rs", "src/deep/y.rs"),
        ("(cd src && rm x.rs); rm a.rs", "a.rs src/x.rs"),
        ("cd src | cat; rm a.rs", "a.rs"),
        ("cd src && cat a | sort > x.rs", "src/x.rs"),
        ("cd \"$(mktemp -d)\" && rm a.rs /srv/a.rs", "/srv/a.rs"),
        ("if test -d src; then cd src; rm x.rs; else rm a.rs; fi; rm b.rs", "a.rs src/x.rs"),
        ("rm 'my file' \"its \\\"name\\\"\" one\\ more", "its \"name\" my file one more"),
        ("dir=src; export name=x; rm $dir/${name}.rs \"$PWD/a.rs\"", "a.rs src/x.rs"),
        ("files='a.rs b.rs'; rm $files", "a.rs b.rs"),
        ("for f in *.rs; do sed -i 1d \"$f\"; done", "a.rs b.rs"),
        ("for f in $(ls); do rm $f; done; rm ${NOT_SET_ANYWHERE}/a.rs ${x:-a.rs}", ""),
        ("rm src/*/*.rs *.orig; touch '*.rs'", "*.rs src/deep/y.rs"),
        ("cd src; cd -; pushd out; popd; rm a.rs", "a.rs"),
        ("clean() { rm a.rs; }; clean", "a.rs"),
        ("rm {a,b}.rs", "a.rs b.rs"),
        ("ls | xargs rm; ls | xargs -I{} cp {} {}.bak", ""),
    ]);
}

#[test]
fn what_is_written_is_foreseen_where_the_text_tells() {
    let project = Project::new();
    let result = |script| project.result(script, "one\ntwo\n");
    assert_eq!(result("cat > a.rs <<'EOF'\n  $x\n\ny\nEOF").unwrap(), "  $x\n\ny\n");
    assert_eq!(result("cat > a.rs <<-EOF\n\tx\n\tEOF").unwrap(), "x\n");
    assert_eq!(result("echo three four >> a.rs").unwrap(), "one\ntwo\nthree four\n");
    assert_eq!(result("tee a.rs <<< word").unwrap(), "word\n");
    assert_eq!(result("apply_patch '*** Update File: a.rs\n@@ one\n-two\n+2'").unwrap(), "one\n2\n");
    assert_eq!(result("cat > a.rs <<EOF\n$x\nEOF"), None);
    assert_eq!(result("sort b.rs > a.rs"), None);
    assert_eq!(project.read("rm a.rs").writes[0].change, Change::Delete);
}

#[test]
#[cfg(target_os = "linux")]
fn a_sed_script_that_would_do_more_than_edit_is_not_run() {
    let project = Project::new();
    let witness = project.0.path().join("witness");
    for script in ["w FILE", "1e touch FILE", "s|.*|touch FILE|e"] {
        let script = script.replace("FILE", witness.to_str().unwrap());
        assert_eq!(project.result(&format!("sed -i '{script}' a.rs"), "one\n"), None);
        assert!(!witness.exists(), "{script}");
    }
    assert_eq!(project.result("sed -i ':a;ba' a.rs", "one\n"), None);
    assert_eq!(
        project.read("sed -Ei s/^7$/m/ a.rs").writes[0].change,
        Change::Sed(vec!["-E".into(), "--expression=s/^7$/m/".into()])
    );
}

#[test]
fn git_commands_that_wipe_are_told_from_those_that_do_not() {
    let project = Project::new();
    let wipe = |script: &str| {
        let wipes = project.read(script).wipes;
        let shown = wipes
            .iter()
            .map(|wipe| format!("{:?} {}:{}", wipe.kind, project.relative(&wipe.folder), wipe.pathspecs.join(",")));
        shown.collect::<String>()
    };
    for (script, expected) in [
        ("git fetch && git reset -q --hard origin/main", "Reset :"),
        ("git -c a=b -C src checkout -- .", "Restore src:."),
        ("git checkout .", "Restore :."),
        ("git checkout HEAD a.rs", "Restore :a.rs"),
        ("git restore -s HEAD --staged --worktree src", "Restore :src"),
        ("git diff --name-only | xargs git restore", "Restore :"),
        ("cd src; git clean -fdx", "Clean src:."),
        ("git stash", "Stash :"),
        ("git stash -u -m 'a b'", "Stash :"),
        ("git stash push -- a.rs", "Stash :a.rs"),
        ("git stash save later", "Stash :"),
        ("git switch --discard-changes main", "ForcedSwitch :"),
        ("git checkout -f main", "ForcedSwitch :"),
        ("git checkout gone.rs", "Restore :gone.rs"),
        ("git checkout $(git diff --name-only)", "Restore :"),
        ("git checkout-index -af", "Restore :"),
        ("git read-tree --reset -u HEAD", "Reset :"),
        ("git rebase --abort", "Abort :"),
        ("cd \"$(dirname x)\" && git restore a.rs", "Restore :"),
    ] {
        assert_eq!(wipe(script), expected, "{script}");
    }
    for harmless in [
        "git reset HEAD~1",
        "git rebase --continue",
        "git checkout -b topic origin/main",
        "git restore --staged .",
        "git clean -nd",
        "git stash list",
        "git stash pop",
        "git stash show -p",
        "git switch -c topic",
        "echo git reset --hard",
    ] {
        assert_eq!(wipe(harmless), "", "{harmless}");
    }
}

#[test]
fn a_huge_or_broken_script_is_read_within_bounds() {
    let project = Project::new();
    let loops = "for a in 1 2 3 4 5 6 7 8 9; do ".repeat(12) + "x=$x$x$a; rm a.rs" + &"; done".repeat(12);
    assert_eq!(project.read(&loops).writes.len(), 1_000);
    assert_eq!(project.writes(&("(".repeat(50_000) + "rm a.rs" + &")".repeat(50_000))), "");
    assert_eq!(project.writes(&("rm a.rs".to_owned() + &" && true".repeat(5_000))), "a.rs");
    assert_eq!(project.writes("again() { again; again; }; rm a.rs; again"), "a.rs");
    assert_eq!(project.writes("x='eval $x'; eval $x; rm a.rs"), "a.rs");
    assert_eq!(project.writes("rm a.rs\necho 'never closed"), "a.rs");
}
