//! The sessions that hold, exclusively, what a landing changes.

use std::collections::{BTreeMap, BTreeSet};

use mesh_core::target::Target;
use mesh_core::text::shell_word;
use mesh_git::land::Plan;
use mesh_proto::{Claim, GuardRequest, Path};

use super::{Say, Verdict};
use crate::describe::{address, some_of};
use crate::{Client, Result, Wanted};

const PATHS_AT_ONCE: usize = 5_000;

/// Each claim by its id, with the changed paths that it covers.
#[derive(Default)]
pub(super) struct Holders(BTreeMap<String, (Claim, BTreeSet<String>)>);

impl Holders {
    pub fn of(client: &Client, changed: &[Target]) -> Result<Self> {
        let mut holders = Self::default();
        for paths in changed.chunks(PATHS_AT_ONCE) {
            let request = GuardRequest { caller: Some(client.caller()?), paths: Path::all(paths), shared: Vec::new() };
            for objection in client.ask(async |node| node.guard(request).await)?.objections {
                if let ("held" | "held_since", Some(claim)) = (objection.kind.as_str(), objection.claim) {
                    holders.0.entry(claim.id.clone()).or_insert((claim, BTreeSet::new())).1.insert(objection.path);
                }
            }
        }
        Ok(holders)
    }

    /// `None` if there are none.
    pub fn refusal(&self) -> Option<Verdict> {
        let mut verdict = Verdict::refused_by(self.0.values().map(|(claim, _)| claim.clone()).collect());
        verdict.held_paths = self.0.values().flat_map(|(_, paths)| paths).cloned().collect();
        (!self.0.is_empty()).then_some(verdict)
    }

    /// Tells each that the base has changed beneath its claim.
    pub fn tell(&self, client: &Client, plan: &Plan, say: Say<'_>) {
        for (claim, paths) in self.0.values() {
            let (holder, paths) = (address(claim), some_of(paths, 10));
            let Plan { branch, base, .. } = plan;
            let text = format!(
                "{branch} has landed on {base}, and changes {paths}, which you hold. To get that: git fetch && git merge {}",
                shell_word(base)
            );
            say(match client.send(holder.clone(), &Wanted::default(), text) {
                Ok(_) => format!("note: {holder} holds {paths}, and has been told of this landing"),
                Err(problem) => format!("warning: {holder} holds {paths}, and could not be told: {}", problem.message),
            });
        }
    }
}
