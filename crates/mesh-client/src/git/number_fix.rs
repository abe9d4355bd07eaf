//! Repairing our unlanded entries, in a checkout or in the merge that `land` has made.

use std::io;
use std::os::fd::AsFd;
use std::process::Command;

use mesh_core::problem::{Code, Problem};
use mesh_core::series::{Clash, Holder, OrderFault, Series};
use mesh_core::text::rough;
use mesh_git::land::Landing;
use mesh_git::numbers::{Check, CheckOptions, Fixed, Repair, check};
use mesh_git::{Base, GitError, Repo};
use serde::Serialize;

use super::NextOptions;
use crate::worktrees::Workplace;
use crate::worktrees::script::{self, Ending, Stop};
use crate::{Client, Result, git_problem};

#[derive(Debug, Clone, Serialize)]
pub struct NumbersFixed {
    #[serde(flatten)]
    pub fixed: Fixed,
    pub dry_run: bool,
    /// What `number check` still refuses afterwards. Both are empty after a dry run.
    pub clashes: Vec<Clash>,
    pub out_of_order: Vec<OrderFault>,
    pub gaps: Vec<String>,
}

/// The repairs of all series in one checkout. Each is known to be possible before any is made.
pub(super) struct Repairs<'a> {
    client: &'a Client,
    checkout: Repo,
    all: Vec<Repair>,
    /// A landing that fails later leaves the branch with its old numbers, so it does not give them up.
    releases_old_numbers: bool,
}

impl Client {
    /// Repairs one series, or all. It stages its changes, and commits nothing.
    pub fn fix_numbers(
        &self,
        series: Option<String>,
        dry_run: bool,
        mut on_step: impl FnMut(String),
    ) -> Result<NumbersFixed> {
        let repo = self.repo()?;
        let options = CheckOptions { series, ..CheckOptions::default() };
        let mut checked = self.check_numbers(options.clone())?;
        let mut fixed = Fixed::default();
        if checked.check.refuses() {
            let base = repo.base(None).map_err(git_problem)?;
            let repairs = Repairs::plan(self, repo, |series| Repair::plan(repo, series, &base, &checked.check))?;
            if dry_run {
                let (clashes, out_of_order) = Default::default();
                return Ok(NumbersFixed {
                    fixed: repairs.preview()?,
                    dry_run,
                    clashes,
                    out_of_order,
                    gaps: checked.gaps,
                });
            }
            fixed = repairs.apply(self.workplace(repo)?.as_ref(), &mut std::future::pending(), &mut on_step)?;
            checked = self.check_numbers(options)?;
        }

        let Check { mut clashes, mut out_of_order, .. } = checked.check;
        clashes.retain(|clash| clash.added);
        out_of_order.retain(|fault| fault.added);
        if clashes.iter().any(|clash| Some(&clash.path) == repo.branch().as_ref()) {
            fixed.notes.push("the number is in the branch's name; rename it with `git branch -m`".to_owned());
        }
        Ok(NumbersFixed { fixed, dry_run, clashes, out_of_order, gaps: checked.gaps })
    }
}

impl<'a> Repairs<'a> {
    pub fn for_landing(client: &'a Client, landing: &Landing<'_>, to_regenerate: &[String]) -> Result<Self> {
        let Landing { commit, onto, .. } = *landing;
        let mut found =
            check(client.repo()?, &super::land::check_options(client, commit, onto)).map_err(git_problem)?;
        found.clashes.retain(|clash| matches!(clash.with, Holder::Tree { .. }));
        let base = Base { name: onto.to_string(), commit: onto, full_name: None };
        let merge = landing.worktree();
        let repair_of = |series: &Series| match to_regenerate.iter().any(|path| series.regenerates(path)) {
            true => Repair::plan_all(merge, series, &base),
            false => Repair::plan(merge, series, &base, &found),
        };
        Ok(Self { releases_old_numbers: false, ..Self::plan(client, merge, repair_of)? })
    }

    fn plan(
        client: &'a Client,
        checkout: &Repo,
        repair_of: impl Fn(&Series) -> Result<Option<Repair>, GitError>,
    ) -> Result<Self> {
        let planned = client.config()?.series.iter().map(repair_of);
        let all = planned.filter_map(Result::transpose).collect::<Result<_, _>>().map_err(git_problem)?;
        Ok(Self { client, checkout: checkout.clone(), all, releases_old_numbers: true })
    }

    pub fn runs_a_command(&self) -> bool {
        self.all.iter().any(|repair| repair.series.regenerate.is_some())
    }

    fn preview(&self) -> Result<Fixed> {
        let mut fixed = Fixed::default();
        for repair in &self.all {
            if let Some(line) = &repair.series.regenerate {
                fixed.notes.push(format!("`{line}` would run, for {}", repair.series.name));
                continue;
            }
            let numbers = match repair.entries.len() {
                0 => Vec::new(),
                count => self.client.foresee_numbers(&repair.series.name, Some(repair.base.name.clone()), count)?,
            };
            fixed.extend(repair.preview(&numbers).map_err(git_problem)?);
        }
        Ok(fixed)
    }

    /// A `regenerate` command gets the slot of `workplace`, if there is one.
    pub fn apply(
        &self,
        workplace: Option<&Workplace<'_>>,
        stop: Stop<'_>,
        on_step: &mut dyn FnMut(String),
    ) -> Result<Fixed> {
        // What cannot be repaired, or a mesh with no leader, must show before the first file is changed.
        self.preview()?;
        let numbers = self.all.iter().map(|repair| self.reserve_for(repair)).collect::<Result<Vec<_>>>()?;

        let mut fixed = Fixed::default();
        for (repair, numbers) in self.all.iter().zip(numbers) {
            fixed.extend(match &repair.series.regenerate {
                Some(line) => {
                    on_step(format!("regenerating: {line}"));
                    let done = repair.apply_generated(|| self.regenerate(repair, line, &numbers, workplace, stop));
                    self.release_unused(repair, &numbers, done.as_ref().ok().and_then(|done| done.as_ref().ok()));
                    done.map_err(git_problem)??
                }
                None => {
                    let done = repair.apply(&numbers).map_err(git_problem)?;
                    self.release_old_numbers(repair);
                    done
                }
            });
            fixed.notes.extend(self.branch_note(repair, &numbers));
        }
        Ok(fixed)
    }

    fn reserve_for(&self, repair: &Repair) -> Result<Vec<String>> {
        let Some(first) = repair.entries.first().and_then(|entry| entry.first()) else { return Ok(Vec::new()) };
        let count = repair.entries.len().try_into().unwrap_or(u32::MAX);
        let options = NextOptions { count, why: format!("in place of {}", first.name()), ..NextOptions::default() };
        Ok(self.client.next_number_above(&repair.series.name, Some(repair.base.name.clone()), &options)?.numbers)
    }

    fn release_old_numbers(&self, repair: &Repair) {
        for old in repair.entries.iter().filter_map(|entry| entry.first()).filter(|_| self.releases_old_numbers) {
            self.release(repair, old.number);
        }
    }

    /// Most generators choose their own numbers.
    fn release_unused(&self, repair: &Repair, reserved: &[String], done: Option<&Fixed>) {
        let written = done.into_iter().flat_map(|done| done.renamed.iter().map(|one| &one.to).chain(&done.edited));
        let used: Vec<u64> = written.filter_map(|path| Some(repair.series.pattern.member(path)?.number)).collect();
        for number in reserved.iter().filter_map(|digits| digits.parse().ok()).filter(|number| !used.contains(number)) {
            self.release(repair, number);
        }
    }

    fn release(&self, repair: &Repair, number: u64) {
        if let Err(problem) = self.client.release_number(&repair.series.name, number, false) {
            tracing::debug!(%problem, number, "the number was not released; it may never have been ours");
        }
    }

    /// Others may have fetched a branch, so its name is left to its owner.
    fn branch_note(&self, repair: &Repair, numbers: &[String]) -> Option<String> {
        let branch = self.checkout.branch()?;
        let own = repair.series.branch_member(&branch)?;
        let position = repair.entries.iter().position(|entry| entry.iter().any(|old| old.number == own.number))?;
        let renamed = repair.series.branches.as_ref()?.renumbered(&branch, numbers.get(position)?)?;
        Some(format!(
            "the branch still has the old number; rename it: git branch -m {}",
            mesh_core::text::shell_word(&renamed)
        ))
    }

    fn regenerate(
        &self,
        repair: &Repair,
        line: &str,
        numbers: &[String],
        workplace: Option<&Workplace<'_>>,
        stop: Stop<'_>,
    ) -> Result<()> {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(self.checkout.root());
        if let Some(workplace) = workplace {
            workplace.enter(&mut shell);
        }
        let entries: Vec<&str> = repair.faulty.iter().map(String::as_str).collect();
        shell.env("MESH_SERIES", &repair.series.name).env("MESH_BASE", repair.base.commit.to_string());
        shell.env("MESH_ENTRIES", entries.join("\n")).env("MESH_NUMBER", numbers.first().map_or("", String::as_str));

        let limit = self.client.config()?.worktree.timeout;
        // Standard output is for the outcome.
        let output = io::stderr().as_fd().try_clone_to_owned();
        let run = async { script::run(shell, output?.into(), limit, stop).await };
        let failure = match self.client.runtime.block_on(run) {
            Ok(Ending::Exited(status)) if status.success() => return Ok(()),
            Ok(Ending::Exited(status)) => {
                status.code().map_or("was killed".to_owned(), |code| format!("exited with {code}"))
            }
            Ok(Ending::TimedOut) => format!("was stopped after {}, the `timeout` under [worktree]", rough(limit)),
            Ok(Ending::Interrupted) => return Err(super::land::interrupted()),
            Err(error) => format!("could not be started: {error}"),
        };
        let message = format!("`{line}`, which regenerates {}, {failure}", repair.series.name);
        Err(Problem::of(Code::CannotFix, message, "read its output above; `git status` shows what it has changed here"))
    }
}
