//! Trial merges, whose objects go to a temporary folder and never into the user's repository.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use tempfile::TempDir;

use crate::diff::Version;
use crate::git::{Git, fields, take_until, text};
use crate::scope::Scope;
use crate::{GitError, Oid, Repo, Result};

pub(crate) struct Sandbox<'a> {
    repo: &'a Repo,
    folder: TempDir,
}

pub(crate) struct Merged {
    pub tree: Oid,
    pub conflicts: BTreeSet<String>,
}

/// Has `hash_object` write a commit that never lands. It only gives a merge a tree, and tells it where two sides forked.
pub(crate) fn stand_in(hash_object: Git, tree: Oid, parents: &[Oid]) -> Result<Oid> {
    let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
    // Git looks for a fork point in order of date, so this is later than any parent.
    let signature = "meshctl <meshctl> 4000000000 +0000";
    let object = format!("tree {tree}\n{parents}author {signature}\ncommitter {signature}\n\ntrial\n");
    hash_object.args(["-t", "commit", "-w", "--stdin"]).id_for(object.as_bytes())
}

impl<'a> Sandbox<'a> {
    pub fn new(repo: &'a Repo) -> Result<Self> {
        let create = || {
            let folder = tempfile::Builder::new().prefix("meshctl-merge-").tempdir()?;
            fs::create_dir_all(folder.path().join("objects/info"))?;
            let real_objects = repo.common_dir().join("objects");
            fs::write(folder.path().join("objects/info/alternates"), real_objects.as_os_str().as_bytes())?;
            Ok(folder)
        };
        Ok(Self { repo, folder: create().map_err(GitError::writing(&std::env::temp_dir()))? })
    }

    pub fn git(&self, name: &'static str) -> Git {
        self.git_configured(&[], name)
    }

    pub fn git_configured(&self, settings: &[&str], name: &'static str) -> Git {
        let inside = |name| self.folder.path().join(name);
        let git = self.repo.git_configured(settings, name);
        git.env("GIT_OBJECT_DIRECTORY", inside("objects")).env("GIT_INDEX_FILE", inside("index"))
    }

    /// Stages `paths` as they are on disk, on top of `head`.
    pub fn fill_index(&self, head: Option<Oid>, paths: &[&str]) -> Result<()> {
        let start = head.map_or_else(|| "--empty".to_owned(), |head| head.to_string());
        self.git("read-tree").args(["--no-sparse-checkout", "--no-recurse-submodules", &start]).output()?;
        self.stage_from_disk(paths)
    }

    /// Puts what `commit` has at `pathspecs` into the index, and nothing else of it.
    pub fn stage_from_commit(&self, commit: Oid, pathspecs: &[String]) -> Result<()> {
        let listing = self.git("ls-tree").args(["-r", "-z", &commit.to_string(), "--"]).args(pathspecs).output()?;
        if !listing.is_empty() {
            self.git("update-index").args(["-z", "--index-info"]).output_for(&listing)?;
        }
        Ok(())
    }

    /// Stages `paths` as they are on disk, on top of whatever the index holds.
    pub fn stage_from_disk(&self, paths: &[&str]) -> Result<()> {
        let input: String = paths.iter().flat_map(|path| [path, "\0"]).collect();
        // Nothing is kept, so neither mixed line ends nor the size of the objects matter.
        self.git_configured(&["core.safecrlf=false", "core.looseCompression=0"], "update-index")
            .args(["--add", "--remove", "--replace", "-z", "--stdin"])
            .output_for(input.as_bytes())?;
        Ok(())
    }

    /// The same, and returns the files within `scope`.
    pub fn stage(&self, head: Option<Oid>, paths: &[&str], scope: &Scope) -> Result<HashMap<String, Version>> {
        self.fill_index(head, paths)?;
        let listing = self.git("ls-files").args(["--stage", "-z", "--"]).args(scope.pathspecs()).output()?;
        let file = |line: String| {
            let (details, path) = line.split_once('\t')?;
            let mut words = details.split(' ');
            Some((path.to_owned(), Version::parse(words.next()?, words.next()?)?))
        };
        fields(&listing).map(file).collect::<Option<_>>().ok_or_else(|| GitError::garbled("ls-files"))
    }

    /// Commits what `stage` staged. Equal contents give an equal id, so merges with it can be cached.
    pub fn commit(&self, parent: Oid) -> Result<Oid> {
        let tree = self.git("write-tree").arg("--missing-ok").id()?;
        stand_in(self.git("hash-object"), tree, &[parent])
    }

    /// The paths that merging `tip` would change or conflict in, if `base` also contained the `landed` commits.
    pub fn effect_of_merging(&self, base: Oid, landed: &[Oid], tip: Oid) -> Result<BTreeSet<String>> {
        self.effect(base, &[&[base], landed].concat(), tip)
    }

    /// The same for the step from `from` to `to` alone, whether or not one descends from the other.
    pub fn effect_of_step(&self, base: Oid, from: Oid, to: Oid) -> Result<BTreeSet<String>> {
        self.effect(base, &[from], stand_in(self.git("hash-object"), self.tree_of(to)?, &[from])?)
    }

    /// Merges `theirs` into the files of `base`, as if those had these `parents`.
    fn effect(&self, base: Oid, parents: &[Oid], theirs: Oid) -> Result<BTreeSet<String>> {
        let tree = self.tree_of(base)?;
        let ours = stand_in(self.git("hash-object"), tree, parents)?;
        let merged = self.merge(ours, &[theirs])?.pop().ok_or_else(|| GitError::garbled("merge-tree"))?;

        let diff = self.git("diff-tree").args(["-r", "-z", "--name-only", "--no-renames"]);
        let changed = diff.args([tree.to_string(), merged.tree.to_string()]).output()?;
        Ok(fields(&changed).chain(merged.conflicts).collect())
    }

    fn tree_of(&self, commit: Oid) -> Result<Oid> {
        self.git("rev-parse").arg(format!("{commit}^{{tree}}")).id()
    }

    /// Merges each of `theirs` with `ours`, through one process.
    pub fn merge(&self, ours: Oid, theirs: &[Oid]) -> Result<Vec<Merged>> {
        let input: String = theirs.iter().map(|theirs| format!("{ours} {theirs}\n")).collect();
        let flags = ["--stdin", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories"];
        let output = match self.git("merge-tree").args(flags).output_for(input.as_bytes()) {
            Err(GitError::Git { .. }) if self.repo.is_partial() => return Err(GitError::MissingContents),
            output => output?,
        };
        let mut rest = output.as_slice();
        theirs.iter().map(|_| next_merge(&mut rest).ok_or_else(|| GitError::garbled("merge-tree"))).collect()
    }
}

/// Whether merging its parents again gives the same files.
pub(crate) fn is_plain_merge(repo: &Repo, commit: Oid) -> Result<bool> {
    let listing = repo.git("rev-parse").args([format!("{commit}^{{tree}}"), format!("{commit}^@")]).output()?;
    let ids: Vec<Oid> = text(&listing).lines().filter_map(Oid::from_hex).collect();
    let [tree, ours, theirs] = ids[..] else { return Ok(false) };
    Ok(Sandbox::new(repo)?.merge(ours, &[theirs])?.iter().all(|merged| merged.tree == tree))
}

fn next_merge(rest: &mut &[u8]) -> Option<Merged> {
    let _is_clean = take_until(rest, 0)?;
    let tree = Oid::from_hex(take_until(rest, 0)?)?;
    let conflicts = std::iter::from_fn(|| take_until(rest, 0).filter(|path| !path.is_empty())).map(text).collect();
    Some(Merged { tree, conflicts })
}
