//! Whether some changes may be made, committed or pushed.

use std::collections::BTreeSet;

use mesh_core::problem::{Code, Exit, Problem};
use mesh_core::series::{Clash, OrderFault};
use mesh_core::target::Target;
use mesh_core::text::fold;
use mesh_git::guard::{push_paths, range_paths, staged_paths};
use mesh_git::numbers::{CheckOptions, Tree};
use mesh_proto::{GuardReply, GuardRequest, Objection, Path};
use serde::Serialize;

use crate::{Client, Result, git_problem};

/// Set for the push that `land` makes, which has done its own checking.
const LANDING_VARIABLE: &str = "MESH_LANDING";

#[derive(Debug, Clone)]
pub enum Changes {
    /// As they were typed.
    Paths(Vec<String>),
    Staged,
    /// `A..B`.
    Range(String),
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Guarded {
    /// How many paths were checked.
    pub paths: usize,
    pub objections: Vec<Objection>,
    /// The other session that began the merge which a commit would conclude.
    pub merge_opened_by: Option<String>,
    /// Only the git hooks look for these.
    pub clashes: Vec<Clash>,
    /// The same. Only those that we add are listed.
    pub out_of_order: Vec<OrderFault>,
    pub gaps: Vec<String>,
}

/// The guard's answer, with its verdict.
#[derive(Debug, Clone, Serialize)]
pub struct Checked {
    pub refused: bool,
    pub complete: bool,
    #[serde(flatten)]
    pub found: Guarded,
}

impl Client {
    /// With `strict` in `.mesh.toml`, an incomplete view that refuses nothing is an error.
    pub fn check(&self, changes: &Changes) -> Result<Checked> {
        let found = match changes {
            Changes::Paths(typed) => self.guard(&self.targets(typed)?)?,
            Changes::Range(range) => self.guard(&range_paths(self.repo()?, range).map_err(git_problem)?)?,
            Changes::Staged => {
                let paths = staged_paths(self.repo()?).map_err(git_problem)?;
                Guarded { merge_opened_by: self.foreign_merge()?, ..self.guard(&paths)? }
            }
        };
        self.judge(found)
    }

    /// The pre-commit hook. Only the numbers of staged files are checked, so a clash elsewhere stops no other work.
    pub fn check_commit(&self) -> Result<Checked> {
        let paths = staged_paths(self.repo()?).map_err(git_problem)?;
        let mut found = Guarded { merge_opened_by: self.foreign_merge()?, ..or_gap(self.guard(&paths))? };
        let mut touched = self.numbers_in(&paths)?;
        touched.extend(self.numbers_in_branch()?);
        let config = self.config()?;
        let series: Vec<&str> = paths.iter().filter_map(|path| Some(&*config.series_of(path.path())?.name)).collect();
        if !touched.is_empty() || !series.is_empty() {
            self.add_clashes(&mut found, Tree::Index, |clash| is_among(clash, &touched))?;
            // The commit that merges the base in is the way to a repair, and it changes no entry of ours.
            found.out_of_order.retain(|fault| series.contains(&fault.series.as_str()));
        }
        self.judge(found)
    }

    /// The pre-push hook, given the lines that git writes to it.
    pub fn check_push(&self, hook_input: &str) -> Result<Checked> {
        let mut found = Guarded::default();
        if std::env::var_os(LANDING_VARIABLE).is_none() {
            let push = push_paths(self.repo()?, hook_input).map_err(git_problem)?;
            found = or_gap(self.guard(&push.paths))?;
            let touched = self.numbers_in(&push.paths)?;
            for head in push.heads {
                self.add_clashes(&mut found, Tree::Revision(head), |clash| clash.added || is_among(clash, &touched))?;
            }
        }
        self.judge(found)
    }

    /// Those of `paths` that git ignores, and that would be refused although no claim names them outright.
    ///
    /// Starts git only if there are such refusals.
    pub fn ignored_yet_refused(&self, paths: &[Target]) -> Result<BTreeSet<String>> {
        let objections = self.ask_guard(paths)?.objections;
        let is_named = |path: &str| {
            let mut claims = objections.iter().filter(|other| other.path == path).flat_map(|other| &other.claim);
            claims.any(|claim| !claim.ours && claim.paths.iter().any(|held| held == path))
        };
        let refused = objections.iter().filter(|objection| objection.refuses).map(|objection| objection.path.as_str());
        let in_doubt: Vec<&str> = refused.filter(|path| !is_named(path)).collect();
        if in_doubt.is_empty() {
            Ok(BTreeSet::new())
        } else {
            self.repo()?.ignored_among(&in_doubt).map_err(git_problem)
        }
    }

    /// Remembers who is beginning a merge. In a linked worktree, one begun with no session is anyone's to conclude.
    pub fn note_merge_start(&self) -> Result<()> {
        let repo = self.repo()?;
        let who = if self.is_nameless() && repo.is_linked_worktree() { None } else { self.session_name() };
        repo.note_merge_start(&who.unwrap_or_default()).map_err(git_problem)
    }

    /// The other session that began the open merge, if any. If we name no session, every merge in this checkout is
    /// ours.
    fn foreign_merge(&self) -> Result<Option<String>> {
        let opener = self.repo()?.open_merge().map_err(git_problem)?.and_then(|merge| merge.opened_by);
        let is_another = |opener: &String| self.session_name().is_some_and(|ours| fold(&ours) != fold(opener));
        Ok(opener.filter(|opener| !opener.is_empty() && !self.is_nameless()).filter(is_another))
    }

    fn is_nameless(&self) -> bool {
        self.options.session.is_none() && self.options.agent.is_none()
    }

    /// `None` if only the node knows it, and the node is away.
    fn session_name(&self) -> Option<String> {
        let given = || Some(self.ask_guard(&[]).ok()?.session.split_once('@')?.0.to_owned());
        self.options.session.clone().or_else(given)
    }

    fn guard(&self, paths: &[Target]) -> Result<Guarded> {
        let reply = match (!paths.is_empty()).then(|| self.ask_guard(paths)) {
            None => GuardReply::default(),
            Some(Ok(reply)) => reply,
            // A repository with no commit has no name yet, and so no claims.
            Some(Err(problem)) if problem.is(Code::NoCommits) => GuardReply::default(),
            Some(Err(problem)) if is_node_unavailable(&problem) => {
                GuardReply { gaps: vec![format!("{problem}, so claims were not checked")], ..GuardReply::default() }
            }
            Some(Err(problem)) => return Err(problem),
        };
        Ok(Guarded { paths: paths.len(), objections: reply.objections, gaps: reply.gaps, ..Guarded::default() })
    }

    fn ask_guard(&self, paths: &[Target]) -> Result<GuardReply> {
        let paths = Path::all(paths);
        let shared = Path::all(&self.config()?.shared);
        let request = GuardRequest { caller: Some(self.caller()?), paths, shared };
        self.ask(async |node| node.guard(request).await)
    }

    /// The series and number of each path that has one.
    fn numbers_in(&self, paths: &[Target]) -> Result<Vec<(&str, u64)>> {
        let config = self.config()?;
        let members = paths.iter().filter_map(|path| config.member(path.path()));
        Ok(members.map(|(series, member)| (series.name.as_str(), member.number)).collect())
    }

    /// The same for the name of our branch.
    fn numbers_in_branch(&self) -> Result<Vec<(&str, u64)>> {
        let branch = self.repo()?.branch().unwrap_or_default();
        let all = self.config()?.series.iter();
        Ok(all.filter_map(|series| Some((series.name.as_str(), series.branch_member(&branch)?.number))).collect())
    }

    fn add_clashes(&self, found: &mut Guarded, ours: Tree, counts: impl Fn(&Clash) -> bool) -> Result<()> {
        let checked = self.check_numbers(CheckOptions { ours, ..CheckOptions::default() });
        let Guarded { clashes, out_of_order, gaps, .. } = or_gap(checked.map(|checked| Guarded {
            clashes: checked.check.clashes,
            out_of_order: checked.check.out_of_order,
            gaps: checked.gaps,
            ..Guarded::default()
        }))?;
        found.clashes.extend(clashes.into_iter().filter(counts));
        found.out_of_order.extend(out_of_order.into_iter().filter(|fault| fault.added));
        for gap in gaps {
            if !found.gaps.contains(&gap) {
                found.gaps.push(gap);
            }
        }
        Ok(())
    }

    fn judge(&self, found: Guarded) -> Result<Checked> {
        let refused = found.objections.iter().any(|objection| objection.refuses)
            || found.merge_opened_by.is_some()
            || !found.clashes.is_empty()
            || !found.out_of_order.is_empty();
        if !refused && !found.gaps.is_empty() && self.config()?.strict {
            let message = format!("the guard cannot see everything: {}", found.gaps.join("; "));
            let hint = "`meshctl status` shows what is missing; without `strict = true` in .mesh.toml this only warns";
            return Err(Problem::of(Code::Incomplete, message, hint));
        }
        Ok(Checked { refused, complete: found.gaps.is_empty(), found })
    }
}

fn is_among(clash: &Clash, numbers: &[(&str, u64)]) -> bool {
    clash.number.parse().is_ok_and(|number| numbers.contains(&(clash.series.as_str(), number)))
}

/// Turns "cannot see", as in a shallow clone, into a warning. Otherwise the hook would stop every commit there.
fn or_gap(found: Result<Guarded>) -> Result<Guarded> {
    found.or_else(|problem| match problem.exit {
        Exit::CannotSee => Ok(Guarded { gaps: vec![format!("{problem} ({})", problem.hint)], ..Guarded::default() }),
        _ => Err(problem),
    })
}

fn is_node_unavailable(problem: &Problem) -> bool {
    [Code::NodeDown, Code::NodeHung, Code::NodeStopping, Code::NodeGone].into_iter().any(|code| problem.is(code))
}
