//! The checks that a tool goes through, before it runs and after.

use std::time::Instant;

use mesh_client::{Options, Result, git_problem};
use mesh_proto::{Path, ReportRequest};

use super::edits::{self, Edits};
use super::event::{Event, Kind};
use super::findings::{Findings, Note};
use super::rules::{Hook, client_in};
use super::scan::ScanPaths;
use super::{aftermath, lines, wipes, worktree};
use crate::tool::ToolCall;

/// What stands against the tool as a whole, in whichever checkouts it writes.
pub fn check_whole(event: &Event, cwd: &std::path::Path, options: &Options, deadline: Instant) -> Result<Findings> {
    let mut findings = Findings::default();
    let Kind::BeforeTool { call, .. } = &event.kind else { return Ok(findings) };
    worktree::check(cwd, call, &mut findings).map_err(git_problem)?;

    for wipe in &call.wipes {
        let folder = options.dir.join(&wipe.folder);
        if !findings.refusals.is_empty() || !folder.is_dir() {
            continue;
        }
        let mut hook = Hook { client: client_in(folder, event, options)?, event, deadline };
        if hook.client.is_in_repository() {
            let timeout = hook.time_for_git();
            wipes::check(hook.client(), wipe, timeout, &mut findings)?;
        }
    }
    Ok(findings)
}

impl Hook<'_> {
    /// Checks the tool's `edits` in this checkout, and adds them to `request`. Returns the new paths that only git can judge.
    pub fn check_tool(
        &mut self,
        mut edits: Edits,
        findings: &mut Findings,
        request: &mut ReportRequest,
    ) -> Result<ScanPaths> {
        self.drop_ignored_refusals(&mut edits);
        self.examine(&edits, findings);
        self.describe_tool(&edits, request)
    }

    /// A command's log or build folder is in nobody's way, though it lies outside a scope or a glob reaches into it.
    fn drop_ignored_refusals(&mut self, edits: &mut Edits) {
        let is_command = self.event.call().is_some_and(|call| call.command_id.is_some());
        if !is_command || edits.files.is_empty() {
            return;
        }
        match self.client().ignored_yet_refused(&edits.files) {
            Ok(ignored) => edits.remove(&ignored),
            Err(problem) => tracing::debug!(%problem, "ignored files are checked like any other"),
        }
    }

    /// Compares the tool's lines with others'. A failure here must not keep the node from refusing a held path.
    fn examine(&mut self, edits: &Edits, findings: &mut Findings) {
        let timeout = self.time_for_git();
        let event = self.event;
        let examined = match &event.kind {
            Kind::BeforeTool { .. } if !edits.files.is_empty() => {
                lines::check(self.client(), edits, Instant::now() + timeout, findings)
            }
            Kind::AfterTool { call: ToolCall { command_id: Some(id), visits, .. } } => {
                aftermath::check(self.client(), id, visits, timeout, findings)
            }
            _ => Ok(()),
        };
        if let Err(problem) = examined {
            findings
                .warnings
                .push(Note::plain(format!("others' changed lines were not compared: {}", problem.message)));
        }
    }

    fn describe_tool(&self, edits: &Edits, request: &mut ReportRequest) -> Result<ScanPaths> {
        let Kind::BeforeTool { call, .. } = &self.event.kind else {
            request.edited = Path::all(&edits.files);
            return Ok(ScanPaths::default());
        };
        request.begins_command = call.command_id.clone().unwrap_or_default();
        request.claims = Path::all(&edits::claimed(self.client.repo()?, &call.claims));
        if edits.files.is_empty() {
            return Ok(ScanPaths::default());
        }

        let paths_to_scan = ScanPaths::about(&self.client, edits)?;
        request.warn_once = paths_to_scan.keys();
        request.shared = Path::all(&self.client.config()?.shared);
        (request.edits, request.new_folders) = (Path::all(&edits.files), Path::all(&edits.new_folders));
        Ok(paths_to_scan)
    }
}
